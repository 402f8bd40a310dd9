"""A long sequence of actions in a short form."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_count


@dataclass(frozen=True, eq=False)
class ActionSequence:
    """`head`, then `cycle` played `repeats` times, then `tail`.

    Attributes:
        head: The first actions, of shape (rounds, p).
        cycle: The actions that repeat, of shape (period, p).
        repeats: How many times the cycle is played.
        tail: The last actions, of shape (rounds, p).
    """

    head: Floats
    cycle: Floats
    repeats: int
    tail: Floats

    @classmethod
    def listed(cls, actions: Floats) -> Self:
        """The sequence with no repeated part.

        Args:
            actions: An array of shape (rounds, p).

        Returns:
            A sequence whose head is `actions`.
        """
        return cls(actions, actions[:0], 0, actions[:0])

    @classmethod
    def tiled(cls, cycle: Floats, rounds: int) -> Self:
        """`cycle` over and over, for `rounds` rounds.

        Args:
            cycle: An array of shape (period, p), with at least one row.
            rounds: The length of the sequence.

        Returns:
            A sequence whose tail is the last, incomplete turn of the cycle.
        """
        repeats, rest = divmod(rounds, len(cycle))
        return cls(cycle[:0], cycle, repeats, cycle[:rest])

    def __len__(self) -> int:
        return len(self.head) + len(self.cycle) * self.repeats + len(self.tail)

    def expand(self, start: int = 0, stop: int | None = None) -> Floats:
        """The actions of rounds `start` to `stop` - 1.

        >>> ActionSequence.tiled(np.array([[1.0], [0.0]]), rounds=10**12).expand(3, 6).ravel().tolist()
        [0.0, 1.0, 0.0]

        Args:
            start: The first round, counted from 0.
            stop: The round after the last. None, or a round past the end, stands for the end.

        Returns:
            Shape (rounds, p).

        Raises:
            InputError: `start` or `stop` is not a whole number of at least 0.
        """
        stop = len(self) if stop is None else min(as_count("stop", stop), len(self))
        start = min(as_count("start", start), stop)
        cycle_start, tail_start = len(self.head), len(self) - len(self.tail)
        first, last = max(start, cycle_start), min(stop, tail_start)
        middle = self.cycle[:0]
        if last > first:
            period = len(self.cycle)
            phase = (first - cycle_start) % period
            middle = np.tile(self.cycle, ((last - first) // period + 2, 1))[phase : phase + last - first]
        tail = self.tail[max(start - tail_start, 0) : max(stop - tail_start, 0)]
        return np.concatenate([self.head[start:stop], middle, tail])

    def shortened(self, memory: int) -> tuple[Floats, int]:
        """List the actions with as few repeats as still span `memory` rounds.

        If effects last `memory` rounds, each repeat left out is worth exactly one turn of the endless cycle.

        Args:
            memory: The number of rounds that an effect lasts.

        Returns:
            The actions, of shape (rounds, p), and the number of repeats left out.
        """
        kept = min(self.repeats, memory // max(len(self.cycle), 1) + 1)
        return ActionSequence(self.head, self.cycle, kept, self.tail).expand(), self.repeats - kept


def shortest_cycle(cycle: Floats) -> Floats:
    """The shortest cycle that `cycle` is a whole number of turns of."""
    for period in range(1, len(cycle)):
        if len(cycle) % period == 0 and np.array_equal(cycle[period:], cycle[:-period]):
            return cycle[:period]
    return cycle
