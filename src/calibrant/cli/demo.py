"""`calibrant demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from calibrant.cli.output import format_metric, print_table, say
from calibrant.errors import MissingExtraError, needs_extra


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")] = Path(
        "calibrant-demo"
    ),
) -> None:
    """Write the manual's synthetic example files, and try both kinds of model on them."""
    from calibrant.datasets.examples import write_examples
    from calibrant.files import make_folder

    make_folder(out)
    print("All data here is synthetic, made by seeded generators.")
    write_examples(out)
    _label_sets(out)
    try:
        _scene_graphs(out)
    except MissingExtraError as error:
        say(f"The scene-graph half is skipped: {error}")
    print(f"\nThe data, the models and the reports (.html) are in {out}.")
    try:
        _queue(out)
    except MissingExtraError as error:
        say(f"The review queue is skipped: {error}")


def _label_sets(out: Path) -> None:
    from calibrant.labels import evaluate, predict_file, read_dataset, train
    from calibrant.report.label_sets import write_label_report

    training = read_dataset(out / "documents-train.csv")
    test = read_dataset(out / "documents-test.csv", like=training)
    print(f"\nLabel sets: {len(training):,} documents to learn from, {len(test):,} to test on\n")
    model = train(training, accuracy=0.9)
    result = evaluate(model, test)
    results = {"br": evaluate(train(training, "br"), test).metrics, "rerank": result.metrics}
    _print_comparison(results, ("set_accuracy", "instance_f1", "ece", "coverage@80"))
    if model.certificate_:
        print(f"\n{model.certificate_.verdict()}")
    model.save(out / "documents.calibrant")
    predict_file(model, out / "documents-test.csv", out / "documents-predicted.csv")
    write_label_report(out / "documents.html", model, test, result, "Synthetic documents")


def _queue(out: Path) -> None:
    """The generator's labels stand in for people's verdicts on the first two thirds."""
    with needs_extra("serve"):
        from calibrant.review.desk import Desk
        from calibrant.review.store import Store
    from calibrant.tables import read_table

    model, queue = out / "documents.calibrant", out / "queue.db"
    test = read_table(out / "documents-test.csv")
    ids, texts, labels = map(test.texts, ("id", "text", "labels"))
    truth = dict(zip(ids[:2000], labels, strict=False))
    with Store(queue, spot_check=0.3, seed=0) as store:
        rows = [{"id": id, "text": text} for id, text in zip(ids, texts, strict=True)]
        (desk := Desk(model, store)).predict([rows])
        waiting = [item.id for item in store.items() if item.id in truth and item.verdict is None]
        store.answer([{"id": id, "labels": truth[id].split("|")} for id in waiting])
        print(f"{desk.status().waiting:,} documents wait in a queue. To review them, run:\n")
    print(f"    {shlex.join(['calibrant', 'serve', str(model), '--store', str(queue)])}")


def _scene_graphs(out: Path) -> None:
    with needs_extra("graphs"):
        from calibrant.graphs.training import train
    from calibrant.graphs import read_graphs
    from calibrant.graphs.held_out.evaluating import CURVE
    from calibrant.report.graph_evaluation import write_evaluation

    training, test = (read_graphs(out / f"scenes-{name}.jsonl") for name in ("train", "test"))
    print(f"\nScene graphs: {len(training):,} scenes to learn from, {len(test):,} to test on\n")
    results = {}
    for method in ("ce", "coc", "coc-plus"):
        model = train(training, method=method, epochs=8, members=1)
        result = model.evaluate(test, curve=CURVE)
        results[method] = result.metrics
    _print_comparison(results, ("R@100", "mR@100", "MR@100", "ece", "sgece"))
    model.save(out / "scenes.calibrant")
    write_evaluation(out / "scenes.html", "Synthetic scenes", result)


def _print_comparison(results: dict[str, dict[str, float]], keys: tuple[str, ...]) -> None:
    rows = [(name, *(format_metric(found[key]) for key in keys)) for name, found in results.items()]
    print_table(("method", *keys), rows)
