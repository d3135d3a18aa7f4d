"""Pixels on rendered scenes, where three predicates show only in them."""

from tempfile import TemporaryDirectory

from graph_data import RUNS, print_table

from calibrant.datasets.rendered import PIXEL_PREDICATES, render_scenes
from calibrant.graphs import Evaluator
from calibrant.graphs.training import train


def rendered():
    rows = []
    with TemporaryDirectory() as folder:
        training, test = render_scenes(folder, 240, seed=0), render_scenes(folder, 80, seed=1)
        hidden = [training.predicates.index(name) for name in PIXEL_PREDICATES]
        for name, pixels in (("no pixels", False), ("DINOv2", True)):
            model = train(training, pixels=pixels, checkpoints=RUNS)
            recalls = Evaluator().add_all(test, model.predict(test)).predicate_recalls()[hidden]
            rows.append([name, *(f"{100 * recall:.1f}" for recall in (*recalls, recalls.mean()))])
    print_table(["rendered, R@100", *PIXEL_PREDICATES, "mean"], rows)


if __name__ == "__main__":
    rendered()
