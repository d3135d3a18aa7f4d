"""Turn the exports of labelling tools into plain tables, without the tools' own bookkeeping."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from calibrant.errors import DataError, located, note
from calibrant.tables import Table
from calibrant.tables.grammar import parse

_TASK_KEYS = {"annotations", "completions", "predictions"}
_STUDIO = {"annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
_STUDIO |= {"agreement", "history"}
_CHOSEN = ('{"choices"', "{'choices'", '[{"taxonomy"', "{'taxonomy'")
_PRODIGY = {"answer", "accept", "label", "options", "config", "meta", "score", "priority"}
_PRODIGY |= {"flagged", "sessions", "versions", "view_id"}
_DOCCANO = {"id", "text", "label", "Comments"}
_SPACY = {"ents", "sents", "spans", "tokens"}


def unwrap(table: Table, labelled: bool = True, labels: str | None = None) -> Table:
    """Return any other table as it is. `labels` may name one of Label Studio's questions."""
    columns = table.data.keys()
    if _holds(table, "data", dict) and (columns & _TASK_KEYS or columns <= {"id", "data", "meta"}):
        return _from_tasks(table, labelled, labels)
    if not labelled:
        return table
    if {"annotator", "annotation_id"} <= columns:
        return _from_flat_tasks(table, labels)
    if "answer" in columns and columns & {"label", "accept"}:
        answers = set(table.texts("answer")) - {""}
        if answers and answers <= {"accept", "reject", "ignore"}:
            return _from_prodigy(table, labels)
    if "cats" in columns and _holds(table, "tokens", list):
        return _without(table, _SPACY)
    if columns >= _DOCCANO or ("label" in columns and _holds(table, "Comments", list)):
        # doccano writes the same empty list whether or not a person has seen the row.
        return _without(table, {"Comments"}, label=[cell or "" for cell in table.data["label"]])
    return table


def _holds(table: Table, column: str, kind: type) -> bool:
    return column in table.data and all(isinstance(cell, kind) for cell in table.data[column])


def _without(table: Table, columns: Collection[str], **added: list[Any]) -> Table:
    kept = {name: cells for name, cells in table.data.items() if name not in columns}
    return replace(table, data=kept | added)


def _from_tasks(table: Table, labelled: bool, question: str | None) -> Table:
    """Label Studio's JSON. Where several people answered, each has a vote."""
    fields = table.data["data"]
    data = {"id": table.data["id"]} if "id" in table.data else {}
    for name in dict.fromkeys(name for row in fields for name in row):
        data[name] = [row.get(name) for row in fields]
    answers = table.data.get("annotations") or table.data.get("completions")
    if not labelled or answers is None or (question in data and question != "labels"):
        return replace(table, data=data)
    tasks = []
    for row, annotations in enumerate(answers):
        with located(table.place(row)):
            tasks.append([set(_choices(results)) for results in _results(annotations)])
    pairs = set().union(*(chosen for task in tasks for chosen in task))
    asked = {name for name, _ in pairs}
    if question in asked:
        pairs = {pair for pair in pairs if pair[0] == question}
    shared = Counter(choice for _, choice in pairs)
    names = {
        (q, choice): choice if shared[choice] == 1 else f"{q}: {choice}" for q, choice in pairs
    }
    data[question if question and question in asked else "labels"] = [
        _votes([[names[pair] for pair in chosen if pair in names] for chosen in task])
        for task in tasks
    ]
    return replace(table, data=data)


def _votes(answers: list[list[str]]) -> dict[str, float] | None:
    counts = Counter(name for answer in answers for name in answer)
    return {name: count / len(answers) for name, count in counts.items()} if answers else None


def _results(annotations: Any) -> list[Any]:
    """Skipped annotations do not count, and one that is marked as the truth counts alone."""
    if not isinstance(annotations or [], list) or not all(
        isinstance(a, dict) and isinstance(a.get("result") or [], list) for a in annotations or ()
    ):
        raise DataError("its annotations are not as Label Studio writes them. Export it again.")
    done = [a for a in annotations or () if not (a.get("was_cancelled") or a.get("skipped"))]
    return [a.get("result") or [] for a in [a for a in done if a.get("ground_truth")] or done]


def _choices(results: list[Any]) -> Iterator[tuple[str, str]]:
    for result in results:
        match result:
            case {"value": {"choices": list(chosen)} | {"taxonomy": list(chosen)}}:
                yield from ((str(result.get("from_name")), name) for name in parse(chosen) or ())


def _from_flat_tasks(table: Table, labels: str | None) -> Table:
    """Label Studio's CSV and JSON-MIN: a row for each answer, and a column for each question."""
    asked = [n for n in table.columns if any(text.startswith(_CHOSEN) for text in table.texts(n))]
    asked = [name for name in asked if not labels or name == table.find(labels)]
    if len(asked) != 1 or (not labels and table.find("labels") not in (None, asked[0])):
        return _without(table, _STUDIO)
    tasks = table.texts("id") if "id" in table.data else range(len(table))
    first: dict[object, int] = {}
    answers: dict[object, list[list[str]]] = {task: [] for task in tasks}
    cells = zip(tasks, table.data[asked[0]], table.texts("annotation_id"), strict=True)
    for row, (task, cell, annotation) in enumerate(cells):
        first.setdefault(task, row)
        if cell or annotation:
            with located(table.place(row, asked[0])):
                answers[task].append(_chosen(cell))
    votes = {asked[0] if labels else "labels": list(map(_votes, answers.values()))}
    return _without(table.take(list(first.values())), {*_STUDIO, *asked}, **votes)


def _chosen(cell: Any) -> list[str]:
    """A lone choice is written as it is, whatever marks its name has."""
    if isinstance(cell, str) and not cell.startswith(_CHOSEN):
        return [cell] if cell.strip() else []
    return [found] if isinstance(found := parse(cell), str) else list(found or ())


def _from_prodigy(table: Table, labels: str | None) -> Table:
    """A row has the options that were chosen, or says whether one label fits its text."""
    answers = table.texts("answer")
    own = {name for name in table.columns if name.startswith("_")} | _PRODIGY | _SPACY
    name = labels if labels in ("label", "accept") else "labels"
    if "accept" in table.data:
        offered = table.data.get("options") or [None] * len(table)
        chosen = zip(map(_named, table.data["accept"], offered, strict=True), answers, strict=True)
        cells = [cell if answer == "accept" else None for cell, answer in chosen]
        return _without(table, own, **{name: cells})
    plain = _without(table, own)
    same = [key for key in ("_input_hash", "text") if key in table.data][:1] or plain.columns
    inputs = list(zip(*map(table.texts, same), strict=True)) or [(a,) for a in answers]
    asked = table.texts("label")
    first: dict[tuple[str, ...], int] = {}
    said: dict[tuple[str, ...], dict[str, bool]] = {}
    for row, (key, label, answer) in enumerate(zip(inputs, asked, answers, strict=True)):
        first.setdefault(key, row)
        said.setdefault(key, {})
        if label and answer in ("accept", "reject"):
            said[key][label] = answer == "accept"
    if len(first) < len(table):
        note(f"{table.path}: its {len(table):,} answers are about {len(first):,} rows.")
    open_ = dict.fromkeys(label for row in said.values() for label in row)
    merged = [open_ | row if row else None for row in said.values()]
    return _without(plain.take(list(first.values())), (), **{name: merged})


def _named(accepted: Any, options: Any) -> Any:
    """Options that are only numbered go by their texts."""
    if not (isinstance(accepted, list) and isinstance(options, list)):
        return accepted
    texts = {}
    for option in options:
        match option:
            case {"id": int(number), "text": str(text)}:
                texts[number] = text
    return [texts.get(item, item) if isinstance(item, int) else item for item in accepted]
