"""The parts of a page, and their HTML."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Self

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latent_bandits.base.formatting import printable
from latent_bandits.report.figures.style import new_figure

if TYPE_CHECKING:
    import pandas as pd

WIDE, SMALL = 8.0, (3.3, 2.1)
_DPI = 160


@dataclass(frozen=True)
class Text:
    """A paragraph. Its `tone` is "lead", "plain" or "aside"."""

    words: str
    tone: str = "plain"


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]
    tone: str = "plain"


@dataclass(frozen=True)
class Tile:
    """A headline number."""

    label: str
    value: str
    remark: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Cell:
    """A table's cell. Its `shade` runs from -3, the most negative, to 3."""

    words: str
    shade: int = 0
    faint: bool = False
    remark: str = ""

    @classmethod
    def of_text(cls, text: str) -> Self:
        """With any range in brackets on a line of its own."""
        words, bracket, rest = text.partition(" (")
        return cls(words, remark=bracket.strip() + rest)


@dataclass(frozen=True)
class HtmlTable:
    """The first cell of each row is its heading. Its `look` is "figures" or "calendar"."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    look: str = "figures"

    @classmethod
    def of_text(cls, caption: str, table: "pd.DataFrame") -> Self:
        rows = [[Cell(first), *map(Cell.of_text, rest)] for first, *rest in table.itertuples(index=False)]
        return cls(caption, list(map(str, table.columns)), rows)

    @classmethod
    def plain(cls, caption: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Self:
        return cls(caption, header, [[Cell(words) for words in row] for row in rows])


@dataclass(frozen=True)
class Picture:
    """A PNG in base64, and what it shows for a reader who cannot see it."""

    data: str
    alt: str
    caption: str = ""

    @classmethod
    def of(cls, figure: Figure, alt: str, caption: str = "") -> Self:
        image = BytesIO()
        figure.savefig(image, format="png", dpi=_DPI, metadata={"Software": None})
        return cls(base64.b64encode(image.getvalue()).decode(), alt, caption)

    @classmethod
    def drawn(
        cls, draw: Callable[[Axes], None], size: tuple[float, float], alt: str, caption: str = ""
    ) -> Self:
        """One panel, of `size` inches."""
        with new_figure(*size) as figure:
            draw(figure.subplots())
            return cls.of(figure, alt, caption)


@dataclass(frozen=True)
class Gallery:
    """Small pictures, as many to a row as the screen has room for."""

    pictures: Sequence[Picture]


Block = Text | Bullets | Tiles | HtmlTable | Picture | Gallery


@dataclass(frozen=True)
class Section:
    """A part of the page, which is left out if it has no blocks. `name` is its anchor."""

    name: str
    heading: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: Sequence[Section]

    def html(self) -> str:
        environment = Environment(
            loader=PackageLoader("latent_bandits.report"),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=lambda value: printable(str(value)),
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["kind"] = lambda block: type(block).__name__
        return environment.get_template("page.html").render(page=self)


def answer_section(*blocks: Block, heading: str = "In short") -> Section:
    return Section("answer", heading, blocks)


def warnings_section(warnings: Sequence[str]) -> Section:
    return Section("warnings", "Warnings", [Bullets(warnings)] if warnings else [])
