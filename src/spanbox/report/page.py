"""A report as plain values, and as one self-contained HTML file or as Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from spanbox.core.results import markdown_table

Cells = tuple[Sequence[str], Sequence[Sequence[object]]]  # a header and rows


@dataclass(frozen=True)
class Bar:
    lane: int
    left: float  # in percent
    width: float
    colour: str
    text: str


@dataclass(frozen=True)
class Card:
    title: str
    text: str
    picture: str = ""
    bars: Sequence[Bar] = ()


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    shape: str  # `dot`, `diamond` or `square`
    text: str
    label: str


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    vertices: Sequence[Sequence[float]]  # recall and precision
    dots: Sequence[Dot]

    def points(self, width: int, height: int) -> str:
        """The vertices in a plot of this size. A loop in the template is much slower."""
        return "".join(f"{x * width:.1f},{(1 - y) * height:.1f} " for x, y in self.vertices)


@dataclass(frozen=True)
class Matrix:
    """Counts of true classes (rows) against given classes. The last row and column are for no class."""

    names: Sequence[str]
    counts: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Section:
    title: str
    texts: Sequence[str] = ()
    tables: Sequence[Cells] = ()
    sortable: bool = False
    picture: str = ""  # from `embedded`
    picture_file: str = ""  # the same picture for Markdown, which cannot embed it
    gallery: Sequence[Card] = ()
    curves: Sequence[Line] = ()  # in one plot
    small_curves: Sequence[tuple[Line, str]] = ()  # each in a plot of its own, with a caption
    matrix: Matrix | None = None


@dataclass(frozen=True)
class Page:
    title: str
    lead: str
    sections: Sequence[Section]

    def html(self) -> bytes:
        source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
        text: str = jinja2.Template(source, autoescape=True, trim_blocks=True).render(page=self)
        return text.lstrip().encode()

    def markdown(self) -> bytes:
        parts = [f"# {_plain(self.title)}", _plain(self.lead)]
        for section in self.sections:
            parts += [f"## {_plain(section.title)}", *map(_plain, section.texts)]
            parts += [
                markdown_table(header, [list(map(_plain, row)) for row in rows]) for header, rows in section.tables
            ]
            if section.picture_file:
                parts.append(f"![]({section.picture_file})")
        return "\n\n".join(parts).encode() + b"\n"


def _plain(text: object) -> str:
    return re.sub(r"[<\[\]`*]", r"\\\g<0>", " ".join(str(text).split()))
