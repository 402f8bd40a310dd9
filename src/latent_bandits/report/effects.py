"""What each lever does over time, and to the other levers, with bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.frames import lever_names
from latent_bandits.base.intervals import LEVEL, Interval, half_width
from latent_bandits.estimation.result import Fit
from latent_bandits.model.quadratic import QuadraticModel
from latent_bandits.model.response import Response

if TYPE_CHECKING:
    from latent_bandits.fitting.model import Model

ONE_MORE, SWITCHED_ON, CHOSEN, UNMOVED = (
    "one more unit",
    "on instead of off",
    "chosen instead of the usual mix",
    "never varied in the log",
)


@dataclass(frozen=True, eq=False)
class Intervention:
    """Playing the action `after` in place of `before`, in one round."""

    words: str
    before: Floats
    after: Floats


@dataclass(frozen=True, eq=False)
class Curve:
    """An effect at each of `lags`, give or take `margins`, and its sum over them."""

    lags: range
    estimates: Floats
    margins: Floats
    total: Interval

    @classmethod
    def of(cls, first_lag: int, estimates: Floats, errors: Floats) -> Self:
        """The error of the estimates is `errors` times a standard normal vector."""
        width, total = half_width(LEVEL), float(estimates.sum())
        margin = width * float(np.linalg.norm(errors.sum(axis=0)))
        return cls(
            range(first_lag, first_lag + len(estimates)),
            estimates,
            width * np.linalg.norm(errors, axis=1),
            Interval(total, total - margin, total + margin),
        )

    @property
    def margin(self) -> float:
        """That of the total."""
        return self.total.high - self.total.estimate

    @property
    def clear(self) -> bool:
        """Whether the interval of the total leaves out zero."""
        return self.total.low > 0 or self.total.high < 0


@dataclass(frozen=True, eq=False)
class Effects:
    """A response in the user's names.

    Attributes:
        usual: The action in every round but the changed one, which `usual_words` describes.
        swings: For each lever, the step from its low level to its high one.
    """

    response: Response
    uncertainty: QuadraticModel | None
    names: Sequence[str]
    reward: str
    usual: Floats
    usual_words: str
    changes: Sequence[Intervention]
    swings: Floats
    noun: str = "round"

    @classmethod
    def of_response(cls, response: Response) -> Self:
        usual, names = np.zeros(response.levers), lever_names(response.levers)
        changes = [_one_more(usual, lever) for lever in range(response.levers)]
        return cls(response, None, names, "reward", usual, "at zero", changes, np.ones(response.levers))

    @classmethod
    def of_fit(cls, fit: Fit) -> Self:
        centres = np.array([lever.centre for lever in fit.levers])
        return cls._fitted(fit, "reward", centres, "in the middle of its range", [])

    @classmethod
    def of_model(cls, model: "Model") -> Self:
        context = model.context
        usual, arms = np.array(context.mean_action), context.vocabulary.arm_groups
        effects = cls._fitted(model.fit, context.reward, usual, "at its average in the log", arms)
        return replace(effects, noun=context.noun)

    @classmethod
    def _fitted(cls, fit: Fit, reward: str, usual: Floats, words: str, arms: Sequence[list[int]]) -> Self:
        changes = []
        for place, lever in enumerate(fit.levers):
            group = next((group for group in arms if place in group), None)
            if lever.low == lever.high:
                changes.append(Intervention(UNMOVED, usual, usual))
            elif group is not None:
                changes.append(Intervention(CHOSEN, usual, _with(_with(usual, group, 0), place, 1)))
            elif lever.levels == (0, 1):
                changes.append(Intervention(SWITCHED_ON, _with(usual, place, 0), _with(usual, place, 1)))
            else:
                changes.append(_one_more(usual, place))
        names = [lever.name for lever in fit.levers]
        swings = np.array([np.ptp(lever.levels) for lever in fit.levers])
        return cls(fit.response, fit.uncertainty, names, reward, usual, words, changes, swings)

    @cached_property
    def curves(self) -> list[Curve]:
        """For each lever, what its change does to the reward of that round and of each later one."""
        return [self._curve(change) for change in self.changes]

    @cached_property
    def carry_over(self) -> list[list[Curve]]:
        """At [now][then], what an earlier swing of `then` adds to the effect of a swing of `now`."""
        markov, levers = self.response.markov, range(self.response.levers)
        errors = (
            np.zeros((*markov.shape, 0)) if self.uncertainty is None else self.uncertainty.markov_errors()
        )
        return [
            [
                Curve.of(
                    1,
                    markov[:, now, then] * self.swings[now] * self.swings[then],
                    errors[:, now, then] * self.swings[now] * self.swings[then],
                )
                for then in levers
            ]
            for now in levers
        ]

    @property
    def has_effects(self) -> bool:
        """False for the paper's model, in which a lever by itself does nothing about the zero action."""
        return any(curve.estimates.any() or curve.margins.any() for curve in self.curves)

    @property
    def has_carry_over(self) -> bool:
        return bool((self.response.markov * np.outer(self.swings, self.swings)).any())

    def strongest_levers(self, most: int) -> list[int]:
        """The levers that move the reward most over their range, strongest first."""
        sizes = self.swings * [np.abs(curve.estimates).sum() for curve in self.curves]
        return [int(lever) for lever in np.argsort(-sizes, kind="stable")[:most]]

    def strongest_pairs(self, most: int) -> list[tuple[int, int]]:
        """The (now, then) with the most carry-over, strongest first, less those that the strongest dwarfs."""
        sizes = np.linalg.norm(self.response.markov, axis=0) * np.outer(self.swings, self.swings)
        order = np.argsort(-sizes, axis=None, kind="stable")[:most]
        return [divmod(int(pair), len(sizes)) for pair in order if sizes.flat[pair] >= 0.2 * sizes.max()]

    def _curve(self, change: Intervention) -> Curve:
        steady = np.tile(self.usual, (self.response.lags, 1))
        after, before = (np.vstack([steady, action, steady]) for action in (change.after, change.before))
        rounds = np.arange(len(steady), len(after))
        estimates = (self.response.rewards(after) - self.response.rewards(before))[rounds]
        if self.uncertainty is None:
            return Curve.of(0, estimates, np.zeros((len(rounds), 0)))
        with_change, without = self.uncertainty.reward_errors(np.array([after, before]))
        return Curve.of(0, estimates, with_change - without)


def _one_more(usual: Floats, lever: int) -> Intervention:
    """Centred on the usual value, which makes it the slope there even if one unit is far beyond the log."""
    return Intervention(
        ONE_MORE, _with(usual, lever, usual[lever] - 0.5), _with(usual, lever, usual[lever] + 0.5)
    )


def _with(action: Floats, levers: int | list[int], value: float) -> Floats:
    changed = action.copy()
    changed[levers] = value
    return changed
