"""A comparison as a file: its numbers for a spreadsheet, or its tables for LaTeX."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from calibrant.comparison import Comparison, TextTable
from calibrant.errors import OutputError
from calibrant.files import StrPath, plain_name, write_text
from calibrant.tables import write_table

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".tex")
_IN_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "[": "{[}",  # At the start of a row, these two would belong to the \\ before.
        "*": "{*}",
    }
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)


def check_name(path: StrPath) -> None:
    if plain_name(path).suffix.lower() not in _SUFFIXES:
        raise OutputError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}.")


def write_comparison_table(path: StrPath, comparison: Comparison) -> None:
    """Write the printed tables to a `.tex`, or else each method's metrics, unrounded."""
    if plain_name(path).suffix.lower() == ".tex":
        with write_text(Path(path)) as file:
            file.write("% A comparison by Calibrant. It needs \\usepackage{booktabs}.\n")
            for table in comparison.tables():
                file.writelines(f"{line}\n" for line in _latex(table))
        return
    rows = [{"method": name} | found for name, found in comparison.as_dict().items()]
    keys = dict.fromkeys(key for row in rows for key in row if key not in ("method", "error"))
    with write_table(path, columns := ["method", *keys, "error"]) as add:
        add({name: [row.get(name) for row in rows] for name in columns})


def _latex(table: TextTable) -> Iterator[str]:
    def row(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(_IN_LATEX) for cell in cells) + r" \\"

    caption = f"{table.title}. {table.note}".strip().translate(_IN_LATEX)
    yield from (r"\begin{table}", r"\centering", rf"\caption{{{caption}}}")
    yield rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}"
    yield from (r"\toprule", row(table.header), r"\midrule", *map(row, table.rows))
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")
