"""Numbers as people write them, with decimal commas and marks between the thousands."""

import re

_SIGN, _UNIT = r"[-+]?", r"\s?%?"
_PLAIN = r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_THOUSANDS = r"[1-9]\d{0,2}(?P<mark>[.,\s'’])\d{3}((?P=mark)\d{3})*((?!(?P=mark))[.,]\d+)?"
_GROUPED = re.compile(_SIGN + _THOUSANDS + _UNIT)
_EITHER_WAY = re.compile(_SIGN + r"[1-9]\d{0,2}[.,]\d{3}")
# It takes in what is refused with advice. Versions and most phone numbers do not match.
NUMBER_LIKE = re.compile(
    rf"{_SIGN}({_PLAIN}|{_THOUSANDS}){_UNIT}|{_SIGN}(?i:inf|infinity)|#(DIV/0|VALUE|NUM|REF)!"
)
VERSION = re.compile(r"\d+(\.\d+){2,}")
_FEWEST_TO_DOUBT = 3


def without_thousands(texts: list[str]) -> list[str]:
    """Remove the mark between thousands, if a cell such as 1,234.5 or 1 234 shows what it is."""
    marks = {
        found["mark"]
        for text in set(texts)
        if (found := _GROUPED.fullmatch(text)) and not _EITHER_WAY.fullmatch(text)
    }
    if not marks:
        return texts
    return [
        text.replace(found["mark"], "")
        if (found := _GROUPED.fullmatch(text)) and found["mark"] in marks
        else text
        for text in texts
    ]


def unclear_comma(texts: list[str], decimal_comma: bool) -> int | None:
    """Return the first row whose comma could mark decimals or thousands, if the others leave that
    open. `decimal_comma` says that the file writes decimals so."""
    rows = [row for row, text in enumerate(texts) if "," in text]
    either = not decimal_comma and all(_EITHER_WAY.fullmatch(texts[row]) for row in rows)
    return rows[0] if rows and (either or any("." in text for text in texts)) else None


def unclear_point(texts: list[str], decimal_comma: bool) -> int | None:
    """The same for a point, as in 1.067 beside 970."""
    rows = []
    for row, text in enumerate(texts):
        if "." in text:
            if not _EITHER_WAY.fullmatch(text):
                return None
            rows.append(row)
    if len(rows) < (1 if decimal_comma else _FEWEST_TO_DOUBT):
        return None
    digits = 2 if decimal_comma else 3
    return rows[0] if any(t.isdecimal() and digits <= len(t) <= 3 for t in texts) else None
