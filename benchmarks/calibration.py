"""ECE on ten million rows beside netcal and torchmetrics, and `calibrant audit` as a whole process.

python benchmarks/calibration.py
"""

import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from netcal.metrics import ECE
from torchmetrics.functional.classification import binary_calibration_error

from calibrant.calibration import ece
from calibrant.tables import write_table

rng = np.random.default_rng(0)
confidence = rng.random(10_000_000)
correct = (rng.random(len(confidence)) < confidence**1.3).astype(np.int64)
tensors = torch.from_numpy(confidence), torch.from_numpy(correct)
tools = {
    "Calibrant": lambda: ece(confidence, correct),
    "netcal": lambda: ECE(bins=10).measure(confidence, correct),
    "torchmetrics": lambda: binary_calibration_error(*tensors, n_bins=10).item(),
}
print("| Tool | ECE | Seconds |\n|---|---|---|")
for name, tool in tools.items():
    print(f"| {name} | {tool():.7f} | {min(timeit.repeat(tool, number=1, repeat=3)):.3f} |")
tracemalloc.start()
ece(confidence, correct)
print(f"\nCalibrant adds {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB.\n")
tracemalloc.stop()

options = {
    "--json": ["--json"],
    "--by --accuracy": ["--by", "class", "--accuracy", "0.8"],
    "--by --report": ["--by", "class", "--report", "page.html"],
}
print("| Rows of CSV |", *(f"`{name}` |" for name in options), "\n" + "|---" * 4 + "|")
with tempfile.TemporaryDirectory() as folder:
    for rows in (100, 100_000, 1_000_000):
        columns = {"confidence": confidence[:rows].round(6), "correct": correct[:rows]}
        columns["class"] = rng.zipf(1.5, rows) % 200
        with write_table(Path(folder, "rows.csv"), list(columns)) as write:
            write(columns)
        seconds = []
        for more in options.values():
            started = time.perf_counter()
            command = [sys.executable, "-m", "calibrant", "audit", "rows.csv", *more]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
        print(f"| {rows:,} |", *(f"{value:.1f} s |" for value in seconds))
