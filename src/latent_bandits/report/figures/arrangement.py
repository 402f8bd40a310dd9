"""A figure's panels, kept apart from their places so that they can go in the user's own axes too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import count, in_words
from latent_bandits.report.figures.style import new_figure, styled


class Panel(NamedTuple):
    """What fills one Axes. `name` is for messages. `title` keeps to a `side` if a legend has the other."""

    name: str
    draw: Callable[[Axes], None]
    title: str = ""
    side: Literal["left"] | None = None

    def fill(self, axes: Axes) -> None:
        self.draw(axes)
        if self.title:
            axes.set_title(self.title, loc=self.side)


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Panels in reading order, and the figure that they get by default.

    Attributes:
        size: Its width and height, in inches.
        arrange: Gives that figure an Axes for each panel, and whatever the panels share.
        legend: Puts a legend that the panels share on one of them, in a figure that is not ours to arrange.
    """

    panels: Sequence[Panel]
    size: tuple[float, float]
    arrange: Callable[[Figure], Iterable[Axes]]
    legend: Callable[[Axes], object] | None = None

    @classmethod
    def single(cls, panel: Panel, width: float, height: float) -> Self:
        return cls([panel], (width, height), lambda figure: [figure.subplots()])

    def figure(self) -> Figure:
        with new_figure(*self.size) as figure:
            for panel, axes in zip(self.panels, self.arrange(figure), strict=True):
                panel.fill(axes)
        return figure

    def draw_into(self, ax: object) -> Figure:
        """Fill the user's axes, and give the figure of the first."""
        places = self._places(ax)
        with styled():
            for panel, axes in places:
                panel.fill(axes)
            first = places[0][1]
            if self.legend is not None:
                self.legend(first)
        # A subfigure's own `figure` is the whole one.
        return first.figure.figure

    def _places(self, ax: object) -> list[tuple[Panel, Axes]]:
        given: list[Any] = list(
            ax.flat if isinstance(ax, np.ndarray) else ax if isinstance(ax, list | tuple) else [ax]
        )
        for axes in given:
            if axes is not None and not isinstance(axes, Axes):
                raise InputError(
                    f"ax must be a Matplotlib Axes or a list of them, but has a {type(axes).__name__}."
                )
        if len(given) != len(self.panels):
            names = in_words([panel.name for panel in self.panels], most=13)
            raise InputError(
                f"This figure has {count(len(self.panels), 'panel')} ({names}), but ax has "
                f"{len(given)}. Give an Axes for each, in that order, or None for one to leave out."
            )
        places = [(panel, axes) for panel, axes in zip(self.panels, given, strict=True) if axes is not None]
        if not places:
            raise InputError("ax must hold at least one Axes, but holds only None.")
        return places
