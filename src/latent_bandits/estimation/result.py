"""A fitted response, with how far it can be trusted."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_array
from latent_bandits.base.documents import PackedArray, Record, Vector
from latent_bandits.base.files import PathLike
from latent_bandits.base.frames import frame
from latent_bandits.estimation.design import TERMS, Design, as_terms, tensor_of
from latent_bandits.estimation.uncertainty import Interval, Uncertainty, half_width
from latent_bandits.formats.definitions import ResponseRecord
from latent_bandits.formats.fit import FitDocument, FitRecord, HoldoutRecord, LeverRecord
from latent_bandits.model.levers import Lever
from latent_bandits.model.response import Response, as_history, to_record
from latent_bandits.model.sequence import ActionSequence

if TYPE_CHECKING:
    import pandas as pd

_KEPT_PREDICTIONS = 2000


class Holdout(Record):
    """How a fit on the first 80% of the rounds predicts the others.

    Attributes:
        r2: None if those rewards never vary.
        rounds: The last 2000 held-out rounds at most, for which `observed` and `predicted` are kept.
    """

    r2: float | None
    rounds: list[int]
    observed: Vector
    predicted: Vector

    @classmethod
    def of(cls, rounds: Ints, observed: Floats, predicted: Floats) -> Self:
        spread = np.var(observed) if len(observed) else 0.0
        kept = slice(-_KEPT_PREDICTIONS, None)
        return cls(
            r2=float(1 - np.mean((observed - predicted) ** 2) / spread) if spread > 0 else None,
            rounds=rounds[kept].tolist(),
            observed=observed[kept].tolist(),
            predicted=predicted[kept].tolist(),
        )


@runtime_checkable
class Planned(Protocol):
    """A plan, which this package does not know by name."""

    @property
    def sequence(self) -> ActionSequence: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` returns. Its intervals allow for residuals that are correlated in time.

    Attributes:
        response: The estimate, in the units of the actions that were given.
        levers: Each lever's name, levels, range and coding.
        rows: The rounds in the log.
        control_effects: The change in reward per unit of each control.
    """

    response: Response
    levers: tuple[Lever, ...]
    method: str
    rows: int
    holdout: Holdout
    control_means: Floats
    control_effects: Floats
    uncertainty: Uncertainty

    @property
    def lags(self) -> int:
        return self.response.lags

    @property
    def terms(self) -> tuple[str, ...]:
        """The groups of terms that were fitted."""
        return tuple(term for term in TERMS if term in self.uncertainty.design.terms)

    @property
    def holdout_r2(self) -> float:
        """R² on the last 20% of the rounds, of a fit on the others. NaN if those rewards never vary."""
        return math.nan if self.holdout.r2 is None else self.holdout.r2

    def predict(
        self, actions: ArrayLike, history: ArrayLike | None = None, controls: ArrayLike | None = None
    ) -> Floats:
        """The expected reward of each round of `actions` after `history`. Controls default to their means."""
        rewards = self.response.rewards(actions, history)
        if controls is not None:
            given = as_array("controls", controls, (len(rewards), len(self.control_means)))
            rewards += (given - self.control_means) @ self.control_effects
        return rewards

    def coefficient_intervals(self, level: float = 0.9) -> tuple[Response, Response]:
        """The lower and the upper end for each coefficient, in that coefficient's place."""
        errors, width = self.uncertainty.standard_errors(), half_width(level)

        def end(sign: float) -> Response:
            return Response(
                **{
                    name: getattr(self.response, name) + sign * width * getattr(errors, name)
                    for name in ResponseRecord.model_fields
                }
            )

        return end(-1), end(1)

    def value_interval(
        self,
        plan: Planned | ArrayLike,
        *,
        versus: Planned | ArrayLike | None = None,
        history: ArrayLike | None = None,
        after: ArrayLike | None = None,
        level: float = 0.9,
    ) -> Interval:
        """The expected total of a plan or an array of actions, or its gain over `versus`."""
        levers = len(self.levers)
        past, later = (
            as_history(history, levers),
            None if after is None else as_array("after", after, (levers,)),
        )
        value, weights = self._valued(plan, past, later)
        if versus is not None:
            other_value, other_weights = self._valued(versus, past, later)
            value, weights = value - other_value, weights - other_weights
        margin = half_width(level) * self.uncertainty.spread(weights)
        return Interval(value, value - margin, value + margin)

    def to_frame(self, level: float = 0.9) -> "pd.DataFrame":
        """A row per coefficient: the effect of `lever`, `lag` rounds ago, by itself or on the lever `on`."""
        design, names = self.uncertainty.design, np.array([*(lever.name for lever in self.levers), ""])
        lag, now, then = design.narrowed(self.lags, TERMS).columns
        lag, now, then = (index[then <= design.levers] for index in (lag, now, then))
        columns: dict[str, object] = {"lever": names[then], "lag": lag, "on": names[now]}
        for name, response in zip(
            Interval._fields, (self.response, *self.coefficient_intervals(level)), strict=True
        ):
            columns[name] = tensor_of(response)[lag, now, then]
        return frame(columns)

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON."""
        FitDocument(**dict(fit_record(self))).write(path)

    @staticmethod
    def load(path: PathLike) -> "Fit":
        """Read what `save` wrote."""
        return recorded_fit(FitDocument.read(path))

    def __repr__(self) -> str:
        return (
            f"Fit(method={self.method!r}, rows={self.rows}, levers={len(self.levers)}, lags={self.lags}, "
            f"terms={self.terms}, holdout_r2={self.holdout_r2:.3f})"
        )

    def _valued(
        self, plan: Planned | ArrayLike, history: Floats, after: Floats | None
    ) -> tuple[float, Floats]:
        shape = ("rounds", len(self.levers))
        sequence = (
            plan.sequence
            if isinstance(plan, Planned)
            else ActionSequence.listed(as_array("plan", plan, shape))
        )
        listed, turns = sequence.shortened(self.lags)
        value = self.response.value(listed, history, after)
        if turns:
            value += turns * self.response.value(
                sequence.cycle, np.tile(sequence.cycle, (self.lags // len(sequence.cycle) + 1, 1))
            )
        return value, self.uncertainty.weights(sequence, history, after)


def fit_record(fit: Fit) -> FitRecord:
    return FitRecord(
        method=fit.method,
        terms=fit.terms,
        rows=fit.rows,
        levers=tuple(map(LeverRecord.like, fit.levers)),
        response=to_record(fit.response),
        control_means=fit.control_means.tolist(),
        control_effects=fit.control_effects.tolist(),
        holdout=HoldoutRecord.like(fit.holdout),
        columns=fit.uncertainty.design.columns.T.tolist(),
        coding=fit.uncertainty.coding.tolist(),
        error_factor=PackedArray.of(fit.uncertainty.factor),
    )


def recorded_fit(record: FitRecord) -> Fit:
    response, controls = Response(**dict(record.response)), len(record.control_means)
    levers = tuple(map(Lever.like, record.levers))
    design = Design(tuple(lever.curved for lever in levers), response.lags, as_terms(record.terms), controls)
    design.check_size()
    return Fit(
        response=response,
        levers=levers,
        method=record.method,
        rows=record.rows,
        holdout=Holdout.like(record.holdout),
        control_means=as_array("control_means", record.control_means, (controls,)),
        control_effects=as_array("control_effects", record.control_effects, (controls,)),
        uncertainty=Uncertainty(
            design,
            as_array("coding", record.coding, (response.levers + 1,) * 2),
            record.error_factor.unpacked((design.unknowns,) * 2)[design.places_in(record.columns)],
        ),
    )
