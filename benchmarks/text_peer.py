"""The rival of `--finetune`: the same encoder, fine-tuned on goemotions by transformers' Trainer.

python benchmarks/text_peer.py

It trains in bfloat16 on batches of like length, and keeps the epoch that is best on the validation
file. Its set has the labels over a cut, chosen on that file too, and at least one. Its confidence
is the product of the labels' chances.
"""

import tempfile
import time

import numpy as np
import torch
import transformers as hf
from label_data import folder, load, print_header, print_row
from scipy.special import expit, logit

from calibrant.labels import read_dataset
from calibrant.labels.metrics import set_metrics
from calibrant.labels.sets import as_sets

NAME = "sentence-transformers/all-MiniLM-L6-v2"
KEYS = ("set_accuracy", "instance_f1", "coverage@80", "ece")
CUTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
SETTINGS = {
    "num_train_epochs": 2,
    "learning_rate": 2e-4,
    "warmup_steps": 100,
    "per_device_train_batch_size": 32,
    "per_device_eval_batch_size": 32,
    "bf16": True,
    "use_cpu": True,
    "train_sampling_strategy": "group_by_length",
    "disable_tqdm": True,
    "eval_strategy": "epoch",
    "save_strategy": "epoch",
    "load_best_model_at_end": True,
}


def examples(data, tokenizer):
    tokens = tokenizer(list(data.X.values["text"]), truncation=True)["input_ids"]
    targets = data.Y.toarray().astype(np.float32).tolist()
    return [{"input_ids": ids, "labels": row} for ids, row in zip(tokens, targets, strict=True)]


def measure(data, chances, cut):
    chosen = (chances > cut) | (chances == chances.max(axis=1, keepdims=True))
    return set_metrics(data.Y, as_sets(chosen), np.where(chosen, chances, 1 - chances).prod(axis=1))


def main():
    train, test = load("goemotions")
    val = read_dataset(folder("goemotions") / "dev.jsonl.gz", like=train)
    tokenizer, started = hf.AutoTokenizer.from_pretrained(NAME), time.process_time()
    model = hf.AutoModelForSequenceClassification.from_pretrained(
        NAME, num_labels=train.Y.shape[1], problem_type="multi_label_classification"
    )
    # Started at zero, the biases cost it most of its two epochs.
    model.classifier.bias.data = torch.tensor(logit(train.Y.mean(axis=0)), dtype=torch.float32)
    with tempfile.TemporaryDirectory() as out:
        trainer = hf.Trainer(
            model,
            hf.TrainingArguments(out, **SETTINGS),
            train_dataset=examples(train, tokenizer),
            eval_dataset=examples(val, tokenizer),
            processing_class=tokenizer,
        )
        trainer.train()
        seconds = time.process_time() - started
        trainer.args.train_sampling_strategy = "sequential"  # Grouping would shuffle the answers.
        on_val, on_test = (
            expit(trainer.predict(examples(part, tokenizer)).predictions) for part in (val, test)
        )
    cut = max(CUTS, key=lambda cut: measure(val, on_val, cut)["set_accuracy"])
    metrics = measure(test, on_test, cut)
    print_header("Cut", *KEYS, "CPU seconds")
    print_row(cut, *(f"{100 * metrics[key]:.1f}" for key in KEYS), f"{seconds:.0f}")


if __name__ == "__main__":
    main()
