"""Rules on a whole schedule."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_choice, as_count, as_number, frozen
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.base.formatting import count
from latent_bandits.model.lags import last_rounds, tail_sums
from latent_bandits.model.response import as_history
from latent_bandits.rules.inequalities import Mask, Measure, Part, Sliding, Sum

MAX_SPAN = 1000


@dataclass(frozen=True, eq=False)
class Constraint(ABC):
    """A rule that `plan` keeps. `Total`, `Window`, `Fixed`, `MinGap`, `MinRun`, `MaxRun` and `MaxStep` are.

    Attributes:
        name: What messages call the rule. By default it describes itself.
    """

    kind: ClassVar[str]
    name: str | None = field(default=None, kw_only=True)

    def violation(self, actions: ArrayLike, history: ArrayLike | None = None) -> float:
        """By how much a schedule breaks the rule where it does so most.

        >>> Window([1], 3, at_most=1).violation([[0], [1], [0]], history=[[1]])
        1.0

        Args:
            actions: Shape (rounds, p).
            history: The actions already played, oldest first, of shape (rounds, p).

        Returns:
            0 if it keeps the rule, to within a billionth of the limit. For `Fixed`, the wrong entries.

        Raises:
            InputError: An array does not suit the rule's levers or rounds.
        """
        played = as_array("actions", actions, ("rounds", "p"))
        parts = self._parts(len(played), as_history(history, played.shape[1]))
        return max((part.excess(played) for part in parts), default=0.0)

    @abstractmethod
    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        """See `parts_of`."""

    def to_dict(self) -> dict[str, Any]:
        """The rule's stored form.

        Returns:
            Its `kind` and its arguments, which JSON can hold.
        """
        return {"kind": self.kind} | {own.name: _plain(getattr(self, own.name)) for own in fields(self)}

    @staticmethod
    def from_dict(stored: dict[str, Any]) -> "Constraint":
        """Read what `to_dict` gave.

        >>> print(Constraint.from_dict(MaxRun(0, 5).to_dict()))
        lever 0 on for at most 5 rounds running

        Args:
            stored: A `kind` and its arguments.

        Returns:
            The rule.

        Raises:
            InputError: The kind is unknown, or an argument is missing, unknown or not valid.
        """
        arguments = dict(stored)
        kind = as_choice("A constraint's kind", arguments.pop("kind", None), _KINDS)
        try:
            return _KINDS[kind](**arguments)
        except TypeError as error:
            raise InputError(f"A stored {kind} constraint is not valid: {error}.") from None

    def __str__(self) -> str:
        return self.name or self._words()

    @abstractmethod
    def _words(self) -> str: ...

    def _set(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class _Weighted(Constraint):
    weights: ArrayLike
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        ends = {"at_most": self.at_most, "at_least": self.at_least}
        given = {name: as_number(name, end) for name, end in ends.items() if end is not None}
        if not given:
            raise InputError(f"A {type(self).__name__} needs at_most, at_least or both.")
        self._set(weights=frozen(as_array("weights", self.weights, self._shape)), **given)

    @property
    def _shape(self) -> tuple[str, ...]:
        return ("p",)

    def _measure(self, history: Floats) -> Measure:
        return Measure(as_array(f"The weights of the {self.kind}", self.weights, (history.shape[1],)))

    def _words(self) -> str:
        ends = {"at least": self.at_least, "at most": self.at_most}
        terms = [
            f"lever {lever}" if weight == 1 else f"{weight:g} × lever {lever}"
            for lever, weight in enumerate(np.atleast_2d(self.weights).mean(axis=0))
            if weight
        ]
        limits = " and ".join(f"{words} {end:,.10g}" for words, end in ends.items() if end is not None)
        return f"{' + '.join(terms) or 'nothing'} sums to {limits}"


@dataclass(frozen=True, eq=False)
class Total(_Weighted):
    """A limit on Σ_t weights·u_t over the plan, such as a budget. The history does not count.

    >>> print(Total([2, 0.5], at_most=500))
    2 × lever 0 + 0.5 × lever 1 sums to at most 500 in all

    Args:
        weights: One for each lever, or an array of shape (rounds, p) if they vary, as costs may.
        at_most: The upper limit, if there is one.
        at_least: The lower limit, if there is one.
        name: What messages call the rule.

    Raises:
        InputError: There is no limit, or a number is not finite.
    """

    kind = "total"

    @property
    def _shape(self) -> tuple[str, ...]:
        return ("rounds", "p") if np.asarray(self.weights, dtype=object).ndim == 2 else ("p",)

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        low = -math.inf if self.at_least is None else self.at_least
        high = math.inf if self.at_most is None else self.at_most
        if np.ndim(self.weights) == 1:
            return [Sum(self._measure(history), low, high)]
        weights = as_array("The weights of the total", self.weights, (horizon, history.shape[1]))
        return [Sum(Measure(usual := weights.mean(axis=0)), low, high, weights - usual)]

    def _words(self) -> str:
        return f"{super()._words()} in all"


@dataclass(frozen=True, eq=False)
class Window(_Weighted):
    """A limit on Σ weights·u_t over any `length` rounds running that end in the plan, the history included.

    Rounds before the history count as 0 towards `at_most`. `at_least` holds once `length` rounds are known.

    >>> print(Window([0, 1], 7, at_most=2))
    lever 1 sums to at most 2 in any 7 rounds

    Args:
        weights: One for each lever.
        length: The rounds in a window, at most 1,000.
        at_most: The upper limit, if there is one.
        at_least: The lower limit, if there is one.
        lenient: A history that is already over `at_most` counts as just at it, so the plan waits. Otherwise
            no plan may exist.
        name: What messages call the rule.

    Raises:
        InputError: There is no limit, a number is not finite, or `length` is not a whole number from 1.
        LimitError: `length` is over 1,000.
    """

    kind = "window"
    length: int
    lenient: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(length=as_span("length", self.length))

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        measure, parts = self._measure(history), list[Part]()
        if self.at_most is not None:
            parts.append(_cap(measure, self.length, self.at_most, history, lenient=self.lenient))
        if self.at_least is not None:
            past = measure(history[max(len(history) - self.length + 1, 0) :])
            parts.append(Sliding(measure, -np.ones((1, self.length)), np.array([-self.at_least]), past))
        return parts

    def _words(self) -> str:
        return f"{super()._words()} in any {count(self.length, 'round')}"


@dataclass(frozen=True, eq=False)
class Fixed(Constraint):
    """Entries that are already decided, such as blackouts.

    >>> print(Fixed([[0, np.nan], [np.nan, np.nan]]))
    1 fixed value

    Args:
        values: Shape (horizon, p), with NaN where the lever is free.
        levels: For each lever, what it may take where it is free. By default, all that the action set has.
        name: What messages call the rule.

    Raises:
        InputError: `values` is not a matrix of numbers.
    """

    kind = "fixed"
    values: ArrayLike
    levels: Iterable[ArrayLike] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._set(values=frozen(as_array("values", self.values, ("horizon", "p"), missing=True)))
        if self.levels is not None:
            self._set(levels=tuple(as_array("levels", own, ("levels",)) for own in self.levels))

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        levers = history.shape[1]
        values = np.asarray(self.values) if horizon else np.empty((len(np.asarray(self.values)), levers))
        levels = None if self.levels is None else tuple(map(np.asarray, self.levels))
        if levels is not None and len(levels) != levers:
            raise InputError(f"The levels of Fixed must be {levers} lists, but are {len(levels)}.")
        return [Mask(as_array("The values of Fixed", values, (horizon, levers), missing=True), levels)]

    def _words(self) -> str:
        return count(int((~np.isnan(np.asarray(self.values))).sum()), "fixed value")


@dataclass(frozen=True, eq=False)
class _OnOff(Constraint):
    lever: int
    rounds: int
    off: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        rounds, off = as_span("rounds", self.rounds), as_number("off", self.off)
        self._set(lever=as_count("lever", self.lever), rounds=rounds, off=off)

    def _measure(self, history: Floats) -> Measure:
        return Measure(_one_lever(self.lever, history), self.off)

    def _implications(self, history: Floats, latest: int, span: int, *, closed: bool = False) -> list[Part]:
        """If the lever has just switched, to `latest`, it was at the other state throughout the `span`."""
        if span < 3:
            return []
        measure, sign = self._measure(history), 2.0 * latest - 1
        stencil = sign * np.column_stack([np.eye(span - 2), np.tile([-1, 1], (span - 2, 1))])
        return [
            Sliding(measure, stencil, np.full(span - 2, 1.0 * latest), _past(measure, history, span), closed)
        ]


@dataclass(frozen=True, eq=False)
class MinGap(_OnOff):
    """The rounds in which a lever is on lie at least `rounds` apart: with 7, a Monday and the next Monday.

    >>> print(MinGap(0, 14))
    lever 0 on at least 14 rounds apart

    Args:
        lever: Its place in an action, from 0.
        rounds: The least distance, at most 1,000. The history counts.
        off: The lever is on when it is above this.
        between_runs: The lever may stay on, and the distance is from a run's last round to the next's first.
        name: What messages call the rule.

    Raises:
        InputError: `lever` or `rounds` is not a whole number, from 0 and from 1.
        LimitError: `rounds` is over 1,000.
    """

    kind = "min_gap"
    between_runs: bool = field(default=False, kw_only=True)

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        if self.between_runs:
            return self._implications(history, 1, self.rounds)
        return [_cap(self._measure(history), self.rounds, 1.0, history, lenient=True)]

    def _words(self) -> str:
        subject = f"runs of lever {self.lever}" if self.between_runs else f"lever {self.lever} on"
        return f"{subject} at least {count(self.rounds, 'round')} apart"


@dataclass(frozen=True, eq=False)
class MinRun(_OnOff):
    """Once a lever is on, it stays on for at least `rounds`. A run that the history has begun goes on.

    >>> print(MinRun(1, 3))
    lever 1 on for at least 3 rounds running

    Args:
        lever: Its place in an action, from 0.
        rounds: The shortest run, at most 1,000.
        off: The lever is on when it is above this.
        open_ended: The last run may be left for a later plan to finish, as it always may if the horizon is
            shorter than `rounds`.
        name: What messages call the rule.

    Raises:
        InputError: `lever` or `rounds` is not a whole number, from 0 and from 1.
        LimitError: `rounds` is over 1,000.
    """

    kind = "min_run"
    open_ended: bool = field(default=False, kw_only=True)

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        closed = horizon >= self.rounds and not self.open_ended
        return self._implications(history, 0, self.rounds + 1, closed=closed)

    def _words(self) -> str:
        return f"lever {self.lever} on for at least {count(self.rounds, 'round')} running"


@dataclass(frozen=True, eq=False)
class MaxRun(_OnOff):
    """A lever is on for at most `rounds` running, the history included.

    >>> MaxRun(0, 2).violation([[1], [0]], history=[[1], [1]])
    1.0

    Args:
        lever: Its place in an action, from 0.
        rounds: The longest run, at most 1,000.
        off: The lever is on when it is above this.
        name: What messages call the rule.

    Raises:
        InputError: `lever` or `rounds` is not a whole number, from 0 and from 1.
        LimitError: `rounds` is over 1,000.
    """

    kind = "max_run"

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        return [_cap(self._measure(history), self.rounds + 1, self.rounds, history, lenient=False)]

    def _words(self) -> str:
        return f"lever {self.lever} on for at most {count(self.rounds, 'round')} running"


@dataclass(frozen=True, eq=False)
class MaxStep(Constraint):
    """A lever moves by at most `size` from one round to the next, starting from the history's last.

    >>> MaxStep(0, 0.5).violation([[2.0], [2.5]], history=[[1.25]])
    0.25

    Args:
        lever: Its place in an action, from 0.
        size: The largest step, up or down.
        name: What messages call the rule.

    Raises:
        InputError: `lever` is not a whole number from 0, or `size` is negative.
    """

    kind = "max_step"
    lever: int
    size: float

    def __post_init__(self) -> None:
        self._set(lever=as_count("lever", self.lever), size=as_number("size", self.size, 0))

    def _parts(self, horizon: int, history: Floats) -> list[Part]:
        measure, stencil = Measure(_one_lever(self.lever, history)), np.array([[-1.0, 1.0], [1.0, -1.0]])
        return [Sliding(measure, stencil, np.full(2, self.size), measure(history[-1:]))]

    def _words(self) -> str:
        return f"lever {self.lever} moves by at most {self.size:g} a round"


_KINDS: dict[str, type[Constraint]] = {
    own.kind: own for own in (Total, Window, Fixed, MinGap, MinRun, MaxRun, MaxStep)
}


def parts_of(constraint: Constraint, horizon: int, history: Floats) -> list[Part]:
    """The rule as linear inequalities, which is how planners read it. `history` may have no round."""
    return constraint._parts(horizon, history)


def stepped_lever(constraint: Constraint) -> int | None:
    """The lever whose steps it limits, if it does. Over a pause, such a lever has stayed where it was."""
    return constraint.lever if isinstance(constraint, MaxStep) else None


def check_kept(name: str, actions: Floats, constraints: Iterable[Constraint], past: Floats | None) -> None:
    """Refuse the plan that `name` has made, if it breaks a constraint."""
    for constraint in constraints:
        if excess := constraint.violation(actions, past):
            raise InputError(f"The plan of {name} breaks this rule by {excess:g}: {constraint}.")


def as_constraints(constraints: Iterable[Constraint] | Constraint | None) -> tuple[Constraint, ...]:
    listed = (
        tuple(constraints)
        if isinstance(constraints, Iterable)
        else (constraints,) * (constraints is not None)
    )
    if strangers := [own for own in listed if not isinstance(own, Constraint)]:
        raise InputError(
            f"constraints must be a list of rules such as Total and Window, but holds {strangers[0]!r}."
        )
    return listed  # type: ignore[return-value]


def _cap(measure: Measure, length: int, most: float, history: Floats, *, lenient: bool) -> Sliding:
    past = _past(measure, history, length)
    if lenient:
        past = -np.diff(np.minimum(tail_sums(past), most), append=0)
    return Sliding(measure, np.ones((1, length)), np.array([most], dtype=np.float64), past)


def _past(measure: Measure, history: Floats, span: int) -> Floats:
    """The measures that a stretch of `span` rounds can reach, which are 0 before the history."""
    return last_rounds(measure(history[-span:])[:, None], span - 1).ravel()


def _one_lever(lever: int, history: Floats) -> Floats:
    if lever >= (levers := history.shape[1]):
        raise InputError(f"A constraint names lever {lever}, but the levers are 0 to {levers - 1}.")
    return np.asarray(np.arange(levers) == lever, dtype=np.float64)


def as_span(name: str, rounds: int) -> int:
    if (span := as_count(name, rounds, 1)) > MAX_SPAN:
        raise LimitError(
            f"A window, a gap or a run spans at most {MAX_SPAN:,} rounds, but {name} is {span:,}."
        )
    return span


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return np.where(np.isnan(value), np.array(None), value).tolist()
    return list(map(_plain, value)) if isinstance(value, tuple) else value
