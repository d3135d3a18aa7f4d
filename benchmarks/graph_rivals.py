"""Every method in PredCls, as published and at its best balance on the validation images.

python benchmarks/graph_rivals.py [vrd] [gqa_split]

On VRD, the methods of `CLOSEST` run with three seeds. All else runs with one.
"""

import sys

from graph_data import RUNS, load, print_table

from calibrant.graphs.comparison import by_method, compare, tabulate
from calibrant.graphs.settings import Settings

COLUMNS = ("R@100", "mR@100", "MR@100", "sgece", "ece", "seconds", "best_balance", "best_MR@100")
CLOSEST = {
    "coc-plus": Settings(),
    "coc-plus, one network": Settings(members=1),
    "ce, six networks": Settings(method="ce", members=6),
    "ce": Settings(method="ce"),
    "coc": Settings(method="coc"),
}

if __name__ == "__main__":
    others = {k: v for k, v in by_method(Settings(), ["all"]).items() if k not in CLOSEST}
    for name in sys.argv[1:] or ["vrd", "gqa_split"]:
        training, test, val = load(name)
        results = {
            **compare(training, test, CLOSEST, val, seeds=3 if name == "vrd" else 1, runs=RUNS),
            **compare(training, test, others, val, runs=RUNS),
        }
        header, rows = tabulate(results, COLUMNS)
        print_table([name, *header[1:]], rows)
