"""What a back-test found, which a model can keep."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from latent_bandits.base.files import EVERYONE, Readers
from latent_bandits.base.intervals import LEVEL
from latent_bandits.formats.model import BacktestRecord
from latent_bandits.text import fits as text

_RIVALS = ("controls", "last_season", "ridge")
_LEAST_COVERAGE, _LEAST_AGREEMENT, _CHANCE, _AS_GOOD = 0.75, 0.5, 0.05, 1.05


@dataclass(frozen=True, eq=False)
class Backtest:
    """What `backtest` returns: fits at several dates, each tested on the rounds that followed it.

    Attributes:
        readers: Who may read the log, and so a report on it.
    """

    _record: BacktestRecord
    readers: Readers = EVERYONE

    @property
    def folds(self) -> pd.DataFrame:
        """A row for each fold: its `start`, `end` and `rounds`, and how it did.

        `model`, `controls`, `last_season` and `ridge` are mean absolute errors. `coverage` is the share of
        rewards within their 90% intervals. `agreement` is the share of the whole log's best gain that the
        fold's own best plan keeps, by the whole log's model.
        """
        return pd.DataFrame([own.model_dump() for own in self._record.folds]).astype({"agreement": float})

    @property
    def effects(self) -> pd.DataFrame:
        """For each `fold` and `lever`: its `effect` per unit, `low`, `high`, and the mean level `advised`."""
        return self._frame("effects")

    @property
    def placebos(self) -> pd.DataFrame:
        """For each `shift` in time and each `lever`: its `effect` per unit, `low` and `high`."""
        return self._frame("placebos")

    @property
    def doubts(self) -> tuple[str, ...]:
        """The checks that failed, a sentence each."""
        return tuple(text for text, passed in self._checks() if not passed)

    @property
    def findings(self) -> tuple[str, ...]:
        """Every check, a sentence each."""
        return tuple(text for text, _ in self._checks())

    @property
    def summary(self) -> str:
        """The answer, in words."""
        return text.backtest_summary(self.findings, len(self.doubts))

    def _frame(self, name: str) -> pd.DataFrame:
        rows = [own.model_dump() for own in getattr(self._record, name)]
        table = pd.DataFrame(rows, columns=None if rows else ["shift", "lever", "effect", "low", "high"])
        return table.astype({"low": float, "high": float}).fillna({"low": -np.inf, "high": np.inf})

    def _checks(self) -> Iterator[tuple[str, bool]]:
        folds = self.folds
        mean = {
            name: float(np.average(folds[name], weights=folds["rounds"]))
            for name in ("model", *_RIVALS, "coverage")
        }
        rival = min(_RIVALS, key=lambda name: mean[name])
        ratio = mean["model"] / mean[rival] if mean[rival] else 1 + (mean["model"] > 0)
        yield text.against_rival(len(folds), ratio, rival), ratio <= _AS_GOOD
        yield text.coverage(mean["coverage"]), mean["coverage"] >= _LEAST_COVERAGE
        by_lever = self.effects.groupby("lever", sort=False)
        apart = (by_lever["low"].max() > by_lever["high"].min()).to_numpy()
        yield text.agreement(list(by_lever.size().index[apart])), not apart.any()
        if folds["agreement"].notna().any():
            kept = float(folds["agreement"].clip(0, 1).mean())
            yield text.gain_kept(kept), kept >= _LEAST_AGREEMENT
        if tries := len(placebos := self.placebos):
            alarms = int(((placebos["low"] > 0) | (placebos["high"] < 0)).sum())
            passed = bool(not alarms or bdtrc(alarms - 1, tries, 1 - LEVEL) > _CHANCE)
            yield text.placebos(alarms, tries, passed=passed), passed

    def __repr__(self) -> str:
        return f"Backtest({self.summary})"


def backtest_record(backtest: Backtest) -> BacktestRecord:
    return backtest._record
