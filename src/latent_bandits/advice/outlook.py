"""A model as it bears on one unit's next rounds."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from latent_bandits.advice.context import Ending
from latent_bandits.advice.model import Model
from latent_bandits.advice.practice import practice_of
from latent_bandits.advice.valuation import QuadraticValuation, RoundwiseValuation, Valuation
from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.estimation.closest_quadratic import closest_quadratic
from latent_bandits.estimation.closures import closed
from latent_bandits.estimation.design import response_of, tensor_of
from latent_bandits.estimation.links import IDENTITY
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.estimation.regression import unit_means
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.log import Log
from latent_bandits.planning.problem import Problem


class Outlook:
    """The unit's own effects, history and usual controls.

    Attributes:
        log: The unit's rounds. A model from a file of version 1 has none, and no `predictor` either.
        predictor: The exact model, with the unit's effects in place of the shared ones.
        response: The closest quadratic response, whose error is `uncertainty`.
        after: The action that is assumed past the horizon.
        off: Each lever's least level, which it has in a round that is not available.
    """

    def __init__(self, model: Model, ending: Ending, horizon: int, costs: Floats) -> None:
        self._model, self.ending, self.horizon, self.costs = model, ending, horizon, costs
        fit, layout = model.fit, model.context.layout
        self.response, self.uncertainty, self._practice = (
            fit.response,
            fit.uncertainty,
            model.context.practice,
        )
        self.history, self.after = np.array(ending.actions), np.array(model.context.mean_action)
        self.off = np.array([lever.low for lever in fit.levers])
        self._available: int | None = None
        self.log: Log | None = None
        self.predictor: Predictor | None = None
        if model.log is None or fit.predictor is None or layout is None:
            return
        unit = 0 if ending.unit is None else layout.unit_names.index(ending.unit)
        self.log = log = model.log.of_unit(unit)
        self.after = log.actions.mean(axis=0)
        self.predictor = replace(
            fit.predictor,
            coefficients=fit.predictor.coefficients_of(unit),
            factor=fit.predictor.factor_of(unit),
        )
        if len(layout.unit_names) > 1:
            rounds = replace(log, rewards=np.zeros(len(log)))
            self.response, self.uncertainty, _ = closest_quadratic(self.predictor, rounds, fit.levers)
            self._practice = practice_of(log, self.response, self.uncertainty)
        if layout.available is not None:
            self._available = layout.span_of(layout.available)[0]

    @property
    def is_quadratic(self) -> bool:
        """Whether `problem` is the exact objective, but for a constant."""
        exact = self.predictor
        return exact is None or (
            exact.link is IDENTITY and not exact.coding.saturation and not exact.closures
        )

    @property
    def fitted_columns(self) -> Bools:
        """For each coefficient of `uncertainty`, whether it was fitted. One that was left out is 0."""
        columns = self.uncertainty.design.columns.T.tolist()
        if self.predictor is None:
            return np.ones(len(columns), dtype=bool)
        left_out = set(map(tuple, self.predictor.design.columns.T[self.predictor.coefficients == 0].tolist()))
        return np.array([tuple(column) not in left_out for column in columns])

    @cached_property
    def objective(self) -> Valuation:
        """What a plan maximises, in which the levers are always available."""
        if self.predictor is None or (self.is_quadratic and not self.predictor.design.modifiers):
            return QuadraticValuation(self, self._practice)
        return RoundwiseValuation(self, None)

    @cached_property
    def valuation(self) -> Valuation:
        """What actions really earn."""
        return self.objective if self._available is None else RoundwiseValuation(self, self._available)

    def problem(self, action_set: ActionSet, error: Floats | float = 0.0) -> Problem:
        """That of `response`, with `error` added to its tensor, and net of costs."""
        tensor = tensor_of(self.response) + error
        tensor[0, -1, :-1] -= self.costs
        return Problem.of(response_of(tensor), self.horizon, action_set, self.history, self.after)

    def over(self, horizon: int) -> "Outlook":
        """The same for another number of rounds."""
        return Outlook(self._model, self.ending, horizon, self.costs)

    def weekdays(self, times: Ints) -> Ints:
        """All 0 without dates."""
        clock = self._model.context.clock
        return np.zeros_like(times) if clock is None or clock.unit == "number" else clock.weekdays(times)

    def conditions(self, times: Ints) -> tuple[Floats, Floats]:
        """The controls to expect at `times`, and the chance that each round is not closed."""
        controls, shares = self._by_weekday
        days = self.weekdays(times)
        return controls[days], shares[days]

    @cached_property
    def _by_weekday(self) -> tuple[Floats, Floats]:
        log, layout = self.log, self._model.context.layout
        assert log is not None
        assert layout is not None
        assert self.predictor is not None
        days, opened = (
            self.weekdays(log.times),
            np.where(closed(self.predictor.closures, log.controls), 0.0, 1.0),
        )
        controls = np.zeros((7, 0))
        if log.controls.size:
            controls = unit_means(log.controls, days, opened + 1e-12, 7)
        if layout.columns.trend:
            controls[:, layout.span_of("trend")] = 1
        if self._available is not None:
            controls[:, self._available] = 1
        return controls, unit_means(opened, days, count=7)
