"""Every context model with cross-entropy, and the paper's three with COC, for PredCls on VRD."""

from graph_data import RUNS, load, print_table

from calibrant.graphs.comparison import compare, tabulate
from calibrant.graphs.models import MODELS
from calibrant.graphs.settings import Settings

if __name__ == "__main__":
    variants = {
        f"{model}, {method}": Settings(model=model, method=method)
        for model in MODELS
        for method in (["ce", "coc"] if model in ("motifs", "vctree", "transformer") else ["ce"])
    }
    training, test, val = load("vrd")
    print_table(*tabulate(compare(training, test, variants, val, runs=RUNS)))
