"""A designed experiment, and its analysis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.formatting import count
from latent_bandits.fitting.model import Model, predicted
from latent_bandits.switchback.blocks import Assignment
from latent_bandits.switchback.sizing import centred, sizes_and_weights
from latent_bandits.tables.logs import read_rewards
from latent_bandits.tables.reading import Source, read_table
from latent_bandits.tables.time.clock import round_noun
from latent_bandits.tables.write import timed_frame, unit_labels, write_table
from latent_bandits.text import switchbacks as text

MAX_ROWS = 10**7


@dataclass(frozen=True, eq=False)
class Design:
    """What `design` returns: a switchback experiment in pairs of blocks, whose order a coin decides.

    Attributes:
        rounds: How long each unit takes part.
        units: How many take part.
        power: The chance that `analyse` detects the lift of one lever.
        lift: What a lever is assumed to add to the reward of a measured round, at its high level.
        noise: The standard deviation of a round's reward that was assumed, from one round to the next.
        memory: How many rounds an effect was assumed to last.
        level: That of the interval which must leave out 0.
        model: What it was designed from, if anything.
        readers: Who may read the files that it was made from, and so its schedule.
    """

    rounds: int
    units: int
    power: float
    lift: float
    noise: float
    memory: int
    level: float
    model: Model | None
    _layout: Assignment
    readers: Readers = EVERYONE

    @property
    def block(self) -> int:
        """The rounds in a block, with any rest."""
        return self._layout.block.length

    @property
    def summary(self) -> str:
        """The answer, in words."""
        layout, block, noun = self._layout, self._layout.block, round_noun(self._layout.clock)
        levers = [layout.vocabulary.names[lever] for lever in layout.tested]
        lines = [
            text.length(self.rounds, self.units, noun),
            text.power(levers, self.lift, self.power, self.noise, self.memory, noun),
            text.blocks(
                block.held,
                block.rest,
                block.washout,
                noun,
                across_units=layout.across_units,
                in_turn=block.in_turn,
            ),
        ]
        return " ".join(lines + [text.SHORT_RUN] * (self.memory >= block.held))

    def to_frame(self) -> pd.DataFrame:
        """The randomised schedule.

        Returns:
            A row for each unit and round, with the levers, its `block`, and whether it is `measured`.

        Raises:
            LimitError: It has over 10⁷ rows.
        """
        layout, places = self._layout, np.arange(self.rounds) - self._layout.lead_in
        actions = np.concatenate([layout.actions(own) for own in self._signs])
        rounds = np.tile(layout.first_round + np.arange(self.rounds), self.units)
        table = timed_frame(layout.vocabulary, layout.clock, rounds, actions)
        marks = {
            "block": np.maximum(places // self.block + 1, 0),
            "measured": (places >= 0) * layout.block.measured[places % self.block] * 1,
        }
        for name, values in marks.items():
            table.insert(table.shape[1], name, np.tile(values, self.units), allow_duplicates=True)
        if self.units > 1 or layout.unit_names:
            names = (
                layout.unit_names
                if self.units <= len(layout.unit_names)
                else [str(unit + 1) for unit in range(self.units)]
            )
            table.insert(
                0,
                layout.unit_column,
                unit_labels(names[: self.units]).repeat(self.rounds),
                allow_duplicates=True,
            )
        return table

    def save(self, path: PathLike) -> None:
        """Write `to_frame` as CSV, TSV, xlsx or Parquet.

        Args:
            path: The file, whose suffix gives its kind.

        Raises:
            InputError: If the suffix is unknown, or the file cannot be written.
        """
        write_table(self.to_frame(), path, self.readers)

    def analyse(self, table: Source, reward: str | None = None) -> pd.DataFrame:
        """Estimate each lever's lift from the differences within pairs. This is the test that `power` is for.

        With a model, what it predicts from the controls and each unit's baseline is taken off first. So is
        what the units share in each pair of blocks, if the summary says that they are compared.

        Args:
            table: The schedule in its own order, with a column of rewards, and the model's controls if there
                is a model. A pair that lacks a block's rewards is left out.
            reward: That column. By default it is the model's, or "reward".

        Returns:
            For each `lever` its `lift`, with `low` and `high`. The table also has the `level`, the `change`
            and the standard `error`, so `learn` takes it as `lift_tests`.

        Raises:
            InputError: If the table's levers are not the schedule's, or it has too few rewards.
        """
        layout, model = self._layout, self.model
        reward = reward or ("reward" if model is None else model.context.reward)
        read = read_table(table, [reward, *(column.name for column in layout.vocabulary.columns)])
        planned = np.concatenate([layout.actions(own) for own in self._signs])
        if (played := layout.vocabulary.read(read)).shape != planned.shape or not np.allclose(
            played, planned
        ):
            raise InputError(
                f"{read.origin} must have the schedule's {len(planned):,} rows and levers, in its order. If "
                "something else was played, analyse it with fit."
            )
        rewards, weights = read_rewards(read.column(reward)), np.ones(self.units)
        if model is not None:
            expected = predicted(model, table, held=layout.low)
            opened = np.flatnonzero(expected)
            sizes, units = np.full(len(expected), np.nan), opened // self.rounds
            sizes[opened], weights[units] = sizes_and_weights(model, expected[opened], units)
            rewards = (rewards - expected) / sizes
        blocks = rewards.reshape(self.units, -1)[:, layout.lead_in :].reshape(-1, self.block)[
            :, layout.block.measured
        ]
        known = (~np.isnan(blocks)).sum(axis=1)
        means = (np.nansum(blocks, axis=1) / np.where(known, known, np.nan)).reshape(-1, 2)
        kept = np.flatnonzero(~np.isnan(means).any(axis=1))
        pairs = np.column_stack([means[:, 0] - means[:, 1], self._signs.reshape(len(means), -1)])[kept]
        weights, periods, freedom = weights[kept // layout.pairs], kept % layout.pairs, len(kept)
        if layout.across_units:
            pairs = np.column_stack([centred(column, periods, weights) for column in pairs.T])
            freedom -= len(np.unique(periods))
        pairs *= np.sqrt(weights)[:, None]
        differences, signs = pairs[:, 0], pairs[:, 1:]
        lifts, _, rank, _ = np.linalg.lstsq(signs, differences)
        if rank < len(lifts) or (freedom := freedom - int(rank)) < 1:
            raise InputError(
                f"{read.origin} has rewards for only {count(len(signs), 'pair')} of blocks, which is too few."
            )
        variance = np.square(differences - signs @ lifts).sum() / freedom
        errors = np.sqrt(variance * np.linalg.inv(signs.T @ signs).diagonal())
        margins, tested = stdtrit(freedom, (1 + self.level) / 2) * errors, list(layout.tested)
        return pd.DataFrame(
            {
                "lever": [layout.vocabulary.names[lever] for lever in tested],
                "lift": lifts,
                "low": lifts - margins,
                "high": lifts + margins,
                "level": layout.low[tested],
                "change": (layout.high - layout.low)[tested],
                "error": errors,
            }
        )

    @cached_property
    def _signs(self) -> Ints:
        if (rows := self.rounds * self.units) > MAX_ROWS:
            raise LimitError(
                f"An experiment's schedule has at most {MAX_ROWS:,} rows, but this has {rows:,}."
            )
        return self._layout.signs(self.units)

    def __repr__(self) -> str:
        return f"Design({self.summary})"


def noun_of(design: Design) -> str:
    """What one of its rounds is called."""
    return round_noun(design._layout.clock)
