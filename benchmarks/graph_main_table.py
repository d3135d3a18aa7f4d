"""The COC paper's main table on VRD's photos: three methods in three tasks, with one detector.

    python benchmarks/graph_main_table.py [TASK ...]

Runs are kept in the cache, so a second try goes on from the first.
"""

import sys

from graph_data import RUNS, load, print_table

from calibrant.graphs import TASKS
from calibrant.graphs.comparison import by_method, compare, tabulate
from calibrant.graphs.settings import Settings

COLUMNS = ("R@50", "R@100", "mR@50", "mR@100", "MR@100", "sgece", "ece")


def main(tasks):
    training, test, _ = load("vrd_photos")
    for task in tasks:
        variants = by_method(Settings(task=task), ["ce", "coc", "coc-plus"])
        header, rows = tabulate(compare(training, test, variants, runs=RUNS), COLUMNS)
        print_table([TASKS[task], *header[1:]], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or TASKS)
