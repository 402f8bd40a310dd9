"""What units' older rounds come to, so that an ask reads only their latest."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.study.data.panel import PanelData
from latent_bandits.study.data.settings import StudySettings

# Before any round.
EVER = -(2**62)


@dataclass(frozen=True, eq=False)
class Summaries:
    """A row for each of some units, of its rounds before its place in `stops`.

    Attributes:
        totals: What rules need: the columns of `sums`, `latest`, `latest_rounds` and `began`.
        beliefs: What the pooled model has learnt of each. A row of NaN is nothing.
    """

    stops: Ints
    totals: Floats
    beliefs: Floats

    @classmethod
    def none(cls, units: int, levers: int, width: int = 0) -> Self:
        totals = [*[0] * (levers + 1), *[np.nan] * levers, -np.inf, np.inf]
        return cls(np.full(units, EVER), np.tile(totals, (units, 1)), np.full((units, width), np.nan))

    @property
    def sums(self) -> Floats:
        """Over the study's own rounds, of each lever and then of the money."""
        return self.totals[:, : self._levers + 1]

    @property
    def latest(self) -> Floats:
        """The last action that was really played."""
        return self.totals[:, self._levers + 1 : -2]

    @property
    def latest_rounds(self) -> Floats:
        return self.totals[:, -2]

    @property
    def began(self) -> Floats:
        """The unit's first round in the study."""
        return self.totals[:, -1]

    def with_totals(self, settings: StudySettings, panel: PanelData, places: Ints, stop: int) -> Self:
        """Up to round `stop`. `places` says whose each round of `panel` is."""
        new = (panel.numbers >= self.stops[places]) & (panel.numbers < stop)
        panel, places = panel[new], places[new]
        later = replace(self, stops=np.maximum(self.stops, stop), totals=self.totals.copy())
        own = panel.own(settings)
        np.add.at(later.sums, places[own], np.column_stack([panel.actions, panel.spends(settings)])[own])
        np.minimum.at(later.began, places[own], panel.numbers[own])
        real = panel.available | ((panel.actions != 0) & ~panel.unset(settings, panel.actions)).any(axis=1)
        later.latest[places[real]] = panel.actions[real]
        later.latest_rounds[places[real]] = panel.numbers[real]
        return later

    @property
    def _levers(self) -> int:
        return int(self.totals.shape[1] - 3) // 2
