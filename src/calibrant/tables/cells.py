"""What a cell stands for, whether it came as text or with a type."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), False),
}
# What people also write to say whether a label applies.
MARKS = {
    **FLAGS,
    **dict.fromkeys(
        ("x", "y", "t", "✓", "✔", "wahr", "ja", "vrai", "oui", "verdadero", "sí"), True
    ),
    **dict.fromkeys(("n", "f", "falsch", "nein", "faux", "non", "falso"), False),
}
CURRENCY = re.compile(r"\s?([$€£¥₹₩₽])\s?")
# What a spreadsheet would run, after any ' that we or the user put before it to prevent that.
FORMULA = re.compile(r"'*+(?![-+]\d+(\.\d+)?(e-?\d+)?\Z)(\s*[-+=@＝＋－＠]|[\t\r])")
_TRIFLES = re.compile(r"[\u200b\u2060\ufeff]|\.$")
_WHOLE = re.compile(r"-?\d+\.0")


def clean_name(name: str) -> str:
    """Names that differ only in spacing or Unicode form are one name."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    """Return what is left of a name when case and the way that it was typed do not count."""
    name = _TRIFLES.sub("", unicodedata.normalize("NFKC", name).casefold())
    return re.sub("[-_]", " ", name[:-2] if _WHOLE.fullmatch(name) else name)


def as_text(cell: Any) -> str:
    """Spell a cell as a spreadsheet would show it. A missing one is empty."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return str(cell).lower()
        case float():
            return "" if math.isnan(cell) else str(cell).removesuffix(".0")
        case list():
            return "|".join(map(as_text, cell))
    return str(cell)


def unguarded(cells: Sequence[Any]) -> Sequence[Any]:
    """Take off the ' that keeps a spreadsheet from running a cell."""
    with suppress(TypeError):
        if "'" not in "".join(cells):
            return cells
    return [
        cell[1:] if isinstance(cell, str) and cell[:1] == "'" and FORMULA.match(cell) else cell
        for cell in cells
    ]


def bare(text: str) -> str:
    """Return a number's text with plain digits and minus, and without a currency sign."""
    if text.isascii() and "$" not in text:
        return text
    return CURRENCY.sub("", unicodedata.normalize("NFKC", text), 1).replace("−", "-")


def as_number(text: str) -> float:
    """Read a `bare` number with a decimal point or comma, or a percentage. Missing is NaN."""
    if text.lower() in MISSING:
        return math.nan
    text = text.replace(",", ".")
    number = float(text[:-1].rstrip() + "e-2" if text.endswith("%") else text)
    if math.isinf(number):
        raise ValueError(text)
    return number
