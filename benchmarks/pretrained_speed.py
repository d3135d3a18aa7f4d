"""Frozen networks beside their makers' own ways to run them, in CPU time on one thread.

python benchmarks/pretrained_speed.py

The peer for texts needs `pip install sentence-transformers`.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from label_data import FILES, folder, print_header, print_row
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoImageProcessor, AutoModel

from calibrant.pretrained.backbone import find_backbone
from calibrant.pretrained.batching import run_on_photos
from calibrant.pretrained.encoder import Encoder
from calibrant.tables import read_table

ENCODER, BACKBONE, SIDE = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small", 336


def compare(title, inputs, theirs, ours):
    """The first input warms both up. Our second pass finds everything in the cache."""
    theirs(inputs[:1]), ours(inputs[:1])
    rates, results = [], []
    for run in (theirs, ours, ours):
        start = time.process_time()
        results.append(np.asarray(run(inputs[1:]), np.float32))
        rates.append(len(inputs[1:]) / (time.process_time() - start))
    error = np.linalg.norm(results[1] - results[0]) / np.linalg.norm(results[0])
    shown = [f"{rate:,.{int(rate < 100)}f}" for rate in rates]
    print_row(title, *shown[:2], f"{rates[1] / rates[0]:.1f}×", shown[2], f"{error:.1%}")


def compare_backbones():
    processor = AutoImageProcessor.from_pretrained(
        BACKBONE, size={"height": SIDE, "width": SIDE}, do_center_crop=False
    )
    network, backbone = AutoModel.from_pretrained(BACKBONE), find_backbone(BACKBONE, SIDE)

    @torch.inference_mode()
    def theirs(photos):
        inputs = processor([Image.open(photo) for photo in photos], return_tensors="pt")
        return network(**inputs).last_hidden_state[:, 1:].unflatten(1, (SIDE // 14, -1)).numpy()

    def ours(photos):
        maps = run_on_photos(backbone, photos, str)
        return [maps[row] for row in range(len(maps))]

    photos = Path(os.environ["CALIBRANT_DATA"], "graphs/photos/images").glob("*.jpg")
    compare("DINOv2-small, photos", sorted(photos)[:17], theirs, ours)


def main():
    print_header("Inputs a second", "Peer", "Calibrant", "Ratio", "From the cache", "Difference")
    theirs, ours = SentenceTransformer(ENCODER), Encoder.named(ENCODER)
    for name, rows in (("ohsumed", 200), ("goemotions", 2000)):
        texts = read_table(folder(name) / FILES[name][1]).texts("text")[: rows + 1]
        compare(f"MiniLM, {name}", texts, theirs.encode, ours.embed)
    compare_backbones()


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as os.environ["CALIBRANT_CACHE"]:
        main()
