"""Steps of fine-tuning beside transformers' Trainer with its defaults, in CPU time on one thread.

python benchmarks/text_speed.py

Both read the same whole texts. Tokens are counted without padding, and the first step is not timed.
"""

import tempfile
import time

import numpy as np
import torch
import transformers as hf
from label_data import FILES, folder, print_header, print_row

from calibrant.pretrained.encoder import ENCODER, Encoder
from calibrant.pretrained.networks.encoder import EncoderNetwork
from calibrant.pretrained.sources import Source
from calibrant.pretrained.tuning import batches
from calibrant.pretrained.tuning.tuner import Heads, Tuner
from calibrant.tables import read_table

NAME, LABELS = ENCODER.example, 28


class Clock(hf.TrainerCallback):
    def __init__(self):
        self.ends = []

    def on_step_end(self, *_, **__):
        self.ends.append(time.process_time())


def trainer(tokens, steps):
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        NAME, num_labels=LABELS, problem_type="multi_label_classification"
    )
    counts, clock = [], Clock()
    model.register_forward_pre_hook(
        lambda _, __, inputs: counts.append(int(inputs["attention_mask"].sum())), with_kwargs=True
    )
    with tempfile.TemporaryDirectory() as out:
        hf.Trainer(
            model,
            hf.TrainingArguments(out, max_steps=steps + 1, save_strategy="no", disable_tqdm=True),
            train_dataset=[{"input_ids": ids, "labels": [0.0] * LABELS} for ids in tokens],
            processing_class=hf.AutoTokenizer.from_pretrained(NAME),
            callbacks=[clock],
        ).train()
    return sum(counts[1:]) / (clock.ends[-1] - clock.ends[0])


def ours(network, tokens, steps):
    head = np.random.default_rng(0).normal(size=(384, LABELS))
    tuner = Tuner(network, Heads(head, head[0], head / 20, np.arange(LABELS)))
    plan, ends = batches.plan_batches(tokens, np.arange(len(tokens)), 1, [0])[: steps + 1], []
    for batch in plan:
        tuner.step(batch.read(tokens), np.zeros((len(batch.rows), LABELS)), 0.5)
        ends.append(time.process_time())
    return sum(batch.lengths.sum() for batch in plan[1:]) / (ends[-1] - ends[0])


def main():
    torch.set_num_threads(1)
    hf.logging.set_verbosity_error()
    batches._EXCERPT = 10**6
    network, rates = EncoderNetwork(Source.find(NAME), Encoder.named(NAME).recipe), {}
    for name, steps in (("goemotions", 24), ("ohsumed", 6)):
        tokens = network.tokens(read_table(folder(name) / FILES[name][0]).texts("text")[:20_000])
        rates[name] = trainer(tokens, steps), ours(network, tokens, steps)
    print_header("Tokens a second", "Trainer", "Calibrant", "Ratio")
    for name, (theirs, own) in rates.items():
        print_row(name, f"{theirs:,.0f}", f"{own:,.0f}", f"{own / theirs:.1f}×")


if __name__ == "__main__":
    main()
