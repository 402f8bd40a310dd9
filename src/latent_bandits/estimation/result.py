"""A fitted response, with how far it can be trusted."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats, Ints
from latent_bandits.base.checks import as_array, as_count
from latent_bandits.base.documents import PackedArray, Record, Vector
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import EVERYONE, PathLike, Readers
from latent_bandits.base.formatting import count
from latent_bandits.base.frames import frame
from latent_bandits.base.intervals import Interval, half_width
from latent_bandits.base.seeds import Seed, stream
from latent_bandits.formats.definitions import ResponseRecord
from latent_bandits.formats.fit import FitDocument, FitRecord, HoldoutRecord, LeverRecord
from latent_bandits.model.coding import Lever
from latent_bandits.model.lags import last_rounds
from latent_bandits.model.quadratic import QuadraticModel
from latent_bandits.model.response import Response, as_history, to_record
from latent_bandits.model.reward_model import Quantity, RewardModel
from latent_bandits.model.sequence import ActionSequence
from latent_bandits.model.stored import recorded_reward_model, reward_model_record
from latent_bandits.model.terms.lag_design import TERMS, LagDesign, as_terms, response_of, tensor_of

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


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """What fitting found in the log. A file does not keep it.

    Attributes:
        evidence: The nats by which the log favours some effect of the levers over none.
        wild: The rounds whose rewards were left out as wild.
        shifts: The times at which the baseline jumped.
        fitted: The rounds that gave an equation.
        violation: By how many standard errors the log puts an effect below 0 that was to be positive.
        order: That of the hidden state from which the response comes, or 0 if its lags are free.
        uncalibrated: For each experiment, its lift as the log alone has it.
    """

    evidence: float
    wild: Ints
    shifts: tuple[int, ...]
    fitted: Ints
    violation: float
    order: int = 0
    uncalibrated: tuple[Quantity, ...] = ()


@runtime_checkable
class HasSequence(Protocol):
    """A plan, which this package does not know by name."""

    @property
    def sequence(self) -> ActionSequence: ...


@dataclass(frozen=True, eq=False)
class Fit:
    """What `fit` returns. Its intervals allow for residuals that are correlated in time.

    Attributes:
        response: The estimate, in the units of the actions and the reward, with the baseline where the log
            ends. Under a link or saturation it is the closest quadratic response for an average unit.
        levers: Each lever's name, levels, range and coding.
        method: The estimator's name.
        rows: The rounds in the log.
        holdout: The held-out rewards and their predictions.
        control_means: The value of each control at which `response` holds.
        control_effects: The change in reward per unit of each control.
        uncertainty: The error of `response`.
        supported: What `terms` gives.
        predictor: The exact model, of which `response` is a view.
        diagnostics: What fitting found in the log.
        readers: Who may read the file that it came from, and so what is made from it.
    """

    response: Response
    levers: tuple[Lever, ...]
    method: str
    rows: int
    holdout: Holdout
    control_means: Floats
    control_effects: Floats
    uncertainty: QuadraticModel
    supported: frozenset[str]
    predictor: RewardModel
    diagnostics: Diagnostics | None = None
    readers: Readers = EVERYONE

    @property
    def link(self) -> str:
        """The scale on which effects add up: "identity", "log" or "logit"."""
        return self.predictor.link.name

    @property
    def lags(self) -> int:
        """How many rounds an effect is followed for."""
        return self.response.lags

    @property
    def terms(self) -> tuple[str, ...]:
        """The groups of terms that were asked for, or that the log supports."""
        return tuple(term for term in TERMS if term in self.supported)

    @property
    def holdout_r2(self) -> float:
        """R² on the last 20% of the rounds, of a fit on the others. NaN if those rewards never vary."""
        return math.nan if self.holdout.r2 is None else self.holdout.r2

    def predict(
        self, actions: ArrayLike, history: ArrayLike | None = None, controls: ArrayLike | None = None
    ) -> Floats:
        """The expected reward of each round, for an average unit and with the baseline where the log ends.

        Args:
            actions: Shape (rounds, p).
            history: The actions before them, oldest first. Without it they were zero.
            controls: Shape (rounds, q). They default to their means.

        Returns:
            Shape (rounds,).

        Raises:
            InputError: If an array has the wrong shape, or is not finite.
        """
        levers, model = len(self.levers), self.predictor.average_unit()
        played = as_array("actions", actions, ("rounds", levers))
        rounds = np.concatenate([last_rounds(as_history(history, levers), model.memory), played])
        if controls is None:
            return model.rewards(rounds)
        given = as_array("controls", controls, (len(played), len(self.control_means)))
        rewards = model.rewards(rounds, np.pad(given, [(model.memory, 0), (0, 0)]))
        return np.where(model.closed(given), 0.0, rewards)

    def coefficient_intervals(self, level: float = 0.9) -> tuple[Response, Response]:
        """An interval for each coefficient of `response`.

        Args:
            level: The probability that an interval holds the truth.

        Returns:
            Two responses, with the lower and the upper ends in their coefficients' places.

        Raises:
            InputError: If `level` is not between 0 and 1.
        """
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
        plan: HasSequence | ArrayLike,
        *,
        versus: HasSequence | ArrayLike | None = None,
        history: ArrayLike | None = None,
        after: ArrayLike | None = None,
        level: float = 0.9,
    ) -> Interval:
        """The total that `predict` expects of some actions, or their gain over others.

        Args:
            plan: A plan, or actions of shape (rounds, p).
            versus: Other actions, whose total is taken off.
            history: The actions before them, oldest first.
            after: The action of all later rounds. With it, carry-over into those counts too.
            level: The probability that an interval holds the truth.

        Returns:
            The estimate and its interval.

        Raises:
            InputError: If an array has the wrong shape, or `level` is not between 0 and 1.
        """
        levers = len(self.levers)
        past, later = (
            as_history(history, levers),
            None if after is None else as_array("after", after, (levers,)),
        )
        model = self.predictor.average_unit()
        value = model.value(self._sequence(plan), past, later)
        if versus is not None:
            value -= model.value(self._sequence(versus), past, later)
        return value.interval(level)

    def draws(self, count: int, *, seed: Seed = 0) -> list[Response]:
        """Responses that the log leaves plausible, for an interval on anything that a response gives.

        They come from the normal distribution about `response` that lies behind the fit's intervals: the
        posterior, allowing for correlated residuals, or for least squares the distribution of its error.
        The lags and terms are those of the fit in every draw, and no sign is enforced.

        Args:
            count: How many to draw.
            seed: Fixes them. A greater `count` gives the same draws, and then more.

        Returns:
            Independent draws, in the units of `response`.

        Raises:
            InputError: If `count` or `seed` is not a whole number of at least 0.
        """
        wanted, generator, estimate = as_count("count", count), stream(seed), tensor_of(self.response)
        normals = generator.standard_normal((wanted, self.uncertainty.errors))
        return [response_of(estimate + self.uncertainty.error_tensor(draw)) for draw in normals]

    def to_frame(self, level: float = 0.9) -> "pd.DataFrame":
        """The coefficients as a table.

        Args:
            level: The probability that an interval holds the truth.

        Returns:
            A row for each: the effect of `lever`, `lag` rounds ago, by itself or on the lever `on`.

        Raises:
            InputError: If `level` is not between 0 and 1.
        """
        design, names = self.uncertainty.design, np.array([*(lever.name for lever in self.levers), ""])
        lag, now, then = design.narrowed(self.lags, TERMS).columns
        columns: dict[str, object] = {"lever": names[then], "lag": lag, "on": names[now]}
        for name, response in zip(
            Interval._fields, (self.response, *self.coefficient_intervals(level)), strict=True
        ):
            columns[name] = tensor_of(response)[lag, now, then]
        return frame(columns)

    def save(self, path: PathLike) -> None:
        """Write the fit as JSON.

        Args:
            path: The file, which is replaced atomically.

        Raises:
            InputError: If it cannot be written.
        """
        FitDocument(**dict(fit_record(self))).write(path, self.readers)

    @staticmethod
    def load(path: PathLike) -> "Fit":
        """Read what `save` wrote, in this release or an earlier one.

        Args:
            path: The file.

        Returns:
            The fit.

        Raises:
            InputError: If the file cannot be read, is no fit, or is of a newer version.
        """
        return replace(recorded_fit(FitDocument.read(path)), readers=Readers.of(path))

    def __repr__(self) -> str:
        return (
            f"Fit(method={self.method!r}, rows={self.rows}, levers={len(self.levers)}, lags={self.lags}, "
            f"terms={self.terms}, holdout_r2={self.holdout_r2:.3f})"
        )

    def _sequence(self, plan: HasSequence | ArrayLike) -> ActionSequence:
        if isinstance(plan, HasSequence):
            return plan.sequence
        return ActionSequence.listed(as_array("plan", plan, ("rounds", len(self.levers))))


def fit_record(fit: Fit) -> FitRecord:
    quadratic = fit.uncertainty
    return FitRecord(
        method=fit.method,
        terms=tuple(term for term in TERMS if term in quadratic.design.terms),
        supported=fit.terms,
        rows=fit.rows,
        levers=tuple(map(LeverRecord.like, fit.levers)),
        response=to_record(fit.response),
        control_means=fit.control_means.tolist(),
        control_effects=fit.control_effects.tolist(),
        holdout=HoldoutRecord.like(fit.holdout),
        coding=quadratic.coding.matrix.tolist(),
        columns=quadratic.design.columns.T.tolist(),
        error_factor=PackedArray.of(quadratic.factor),
        errors=quadratic.errors,
        predictor=reward_model_record(fit.predictor, quadratic.factor),
    )


def recorded_fit(record: FitRecord) -> Fit:
    response, controls = Response(**dict(record.response)), len(record.control_means)
    levers = tuple(map(Lever.like, record.levers))
    design = LagDesign(tuple(lever.curved for lever in levers), response.lags, as_terms(record.terms))
    design.check_size(record.errors)
    if design.levers != response.levers:
        raise InputError(f"it must describe each of its {count(response.levers, 'lever')}.")
    factor = record.error_factor.unpacked((len(record.columns), record.errors))[
        design.places_in(record.columns)
    ]
    matrix = as_array("coding", record.coding, (response.levers + 1,) * 2)
    quadratic = QuadraticModel.of_response(response, design, matrix, factor)
    means = as_array("control_means", record.control_means, (controls,))
    effects = as_array("control_effects", record.control_effects, (controls,))
    predictor = (
        quadratic.with_controls(means, effects)
        if record.predictor is None
        else recorded_reward_model(record.predictor, factor)
    )
    if (predictor.levers, len(predictor.coding.centres), predictor.reach) != (
        len(levers),
        len(levers) + controls,
        response.lags,
    ):
        raise InputError("its predictor must have the levers, the controls and the lags of its response.")
    return Fit(
        response=response,
        levers=levers,
        method=record.method,
        rows=record.rows,
        holdout=Holdout.like(record.holdout),
        control_means=means,
        control_effects=effects,
        uncertainty=quadratic,
        supported=as_terms(record.supported),
        predictor=predictor,
    )
