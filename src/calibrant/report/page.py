"""Lay sections out as one self-contained page."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from calibrant.files import StrPath, write_text

if TYPE_CHECKING:
    import jinja2
    from matplotlib.axes import Axes

_FIGURE_INCHES = (4.8, 4.0)


class Picture(str):
    """A cell that shows a small JPEG above its text."""

    address: str

    def __new__(cls, text: str, jpeg: bytes) -> Self:
        self = super().__new__(cls, text)
        self.address = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return self


@dataclass(frozen=True)
class Section:
    """A heading, a sentence on how to read it, and a figure, a table or both.

    `draw` gets a Matplotlib axis. All text is shown as text, never as markup or mathematics.
    A section without a figure takes the page's whole width. A `sortable` table is sorted by a
    click on a column's name.
    """

    title: str
    text: str = ""
    draw: Callable[[Axes], object] | None = None
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    slider: Mapping[str, Any] | None = None
    sortable: bool = False


def write_page(
    path: StrPath,
    subject: str,
    verdict: str,
    findings: Sequence[str],
    sections: Sequence[Section],
    good: bool | None = None,
) -> None:
    """Write a page about `subject` that opens with the verdict, coloured if `good` is given."""
    templates = templates_of("calibrant.report")
    templates.filters["svg"] = _svg
    page = templates.get_template("page.html").render(
        subject=subject, verdict=verdict, findings=findings, sections=sections, good=good
    )
    with write_text(path) as file:
        file.write(page)


def templates_of(package: str) -> jinja2.Environment:
    """Load a package's `templates` folder. Whatever they are given is shown as text."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _svg(section: Section) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    assert section.draw
    # Text is left for the browser to draw, since it has fonts for every script.
    style = {"svg.fonttype": "none", "svg.hashsalt": section.title, "text.parse_math": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(_FIGURE_INCHES, layout="constrained")
        ax = figure.subplots()
        if section.slider:
            ax.patch.set_gid("slider-area")
        section.draw(ax)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(buffer := io.StringIO(), format="svg", metadata=metadata)
    svg = buffer.getvalue()
    return svg[svg.index("<svg") :]
