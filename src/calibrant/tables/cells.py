"""What a cell stands for, whether it came as text or with a type."""

import math
import re
import unicodedata
from typing import Any

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
FLAGS = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "no"), False),
}
# Wide enough for what `as_number` refuses with advice, such as 1,234.5.
NUMBER_LIKE = re.compile(
    r"[-+]?([.,]?\d+([.,]\d+|\s\d{3})*\.?([eE][-+]?\d+)?\s?%?|(?i:inf|infinity))"
    r"|#(DIV/0|VALUE|NUM|REF)!"
)
CURRENCY = re.compile(r"\s?([$€£¥₹₩₽])\s?")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def clean_name(name: str) -> str:
    """Names that differ only in spacing or Unicode form are one name."""
    return " ".join(unicodedata.normalize("NFC", name).split())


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


def bare(text: str) -> str:
    """Return a number's text with plain digits and minus, and without a currency sign."""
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
