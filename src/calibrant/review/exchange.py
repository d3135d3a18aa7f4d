"""Hand items out in a file, and take the verdicts back from it."""

from itertools import islice
from pathlib import Path

from calibrant.errors import DataError, OutputError
from calibrant.files import StrPath, check_output, plain_name
from calibrant.review import label_studio, sheets
from calibrant.review.schema import items
from calibrant.review.status import status_of
from calibrant.review.store import Store
from calibrant.review.verdict_files import read_verdicts

HOLD_DAYS = 7


def export_items(
    store: Store,
    out: StrPath,
    limit: int | None = None,
    held_too: bool = False,
    answered: bool = False,
) -> str:
    """Write waiting items, or else the `answered` ones, and say what was done."""
    check_output(out, [store.name])
    out, card = Path(out), store.latest_card()
    for_label_studio = plain_name(out).suffix.lower() == ".json"
    if out.exists():  # Even verdicts cannot be told from a user's own labelled rows.
        raise OutputError(f"{out}: this file exists, and may hold people's work. Name a new one.")
    if answered:
        if for_label_studio:
            raise OutputError(f"{out}: verdicts are written as a table. End the name in .csv.")
        found = islice(store.items(items.c.answered.is_not(None)), limit)
        return f"Wrote {sheets.write_verdicts(out, card, found):,} verdicts to {out}."
    waiting, holder = status_of(store, card).waiting, f"the file {out.resolve()}"
    chosen = store.hand_out(min(limit or waiting, waiting), holder, HOLD_DAYS * 86400, held_too)
    elsewhere = 0 if limit and len(chosen) == limit else waiting - len(chosen)
    others = f" {elsewhere:,} are with other people; --all takes those too." * (elsewhere > 0)
    if not chosen:
        return f"No item is free, so nothing was written.{others}"
    try:
        advice = (label_studio if for_label_studio else sheets).write(out, store, card, chosen)
    except BaseException:
        store.hand_out(len(chosen), holder, seconds=0)  # Others may have them again.
        raise
    return f"Wrote {len(chosen):,} items to {out}.{others} {advice}"


def import_verdicts(store: Store, file: StrPath, encoding: str | None = None) -> str:
    """Keep a file's verdicts, all or none, and say what was done."""
    card = store.latest_card()
    verdicts, blank = read_verdicts(file, store, card, encoding)
    if not verdicts:
        raise DataError(f"{file}: it holds no verdict. {sheets.ADVICE[card.kind]}")
    kept = store.answer(verdicts, str(file))
    unanswered = f" {blank:,} items are not filled in, and still wait." * bool(blank)
    return f"Kept {kept:,} verdicts.{unanswered} {status_of(store, card).headline}"
