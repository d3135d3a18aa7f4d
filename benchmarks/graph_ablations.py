"""The COC paper's Tables 4, 5 and 6, for PredCls on VRD or on the data set that is named."""

import sys

from graph_data import RUNS, load, print_table

from calibrant.graphs.comparison import compare, tabulate
from calibrant.graphs.settings import Settings

COLUMNS = ("R@100", "mR@100", "MR@100", "sgece", "ece", "nll")


def coc(**switches):
    return Settings.of(method="coc", coc=switches)


TABLES = {
    "Table 4: parts": {
        "baseline": Settings(method="ce"),
        "PC": coc(dispersion=False, target_calibration=False),
        "PC + BC": coc(target_calibration=False),
        "PC + TDC": coc(dispersion=False),
        "PC + BC + TDC": coc(),
    },
    "Table 5: target calibration": {
        "none": coc(target_calibration=False),
        "CTDC": coc(label_aware=False, curriculum="none"),
        "LTDC": coc(curriculum="none"),
        "CTDC + CTR": coc(label_aware=False),
        "LTDC + CTR": coc(),
    },
    "Table 6: curriculum": {
        name: coc(curriculum=name) for name in ("none", "concave", "linear", "convex", "piecewise")
    },
}

if __name__ == "__main__":
    training, test, val = load(sys.argv[1] if len(sys.argv) > 1 else "vrd")
    for title, variants in TABLES.items():
        seeds = 3 if title.startswith("Table 4") else 1
        results = compare(training, test, variants, val, seeds=seeds, runs=RUNS)
        header, rows = tabulate(results, COLUMNS)
        print_table([title, *header[1:]], rows)
