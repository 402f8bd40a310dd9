"""The shapes that a switchback's blocks can take within the rules, and the randomised schedule they give."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import hadamard

from latent_bandits.base.arrays import Bools, Floats, Ints
from latent_bandits.base.seeds import stream
from latent_bandits.tables.time.clock import Clock
from latent_bandits.tables.vocabulary import Vocabulary

_LONGEST_REST = 1000


@dataclass(frozen=True)
class Block:
    """Each lever holds its level for `held` rounds, and then rests at its low one. Two blocks make a pair.

    Attributes:
        washout: The first rounds, which are not measured, since the block before still acts on them.
        in_turn: A pair tests one lever, and the others stay low.
    """

    held: int
    rest: int
    washout: int
    in_turn: bool = False

    @property
    def length(self) -> int:
        return self.held + self.rest

    @property
    def measured(self) -> Bools:
        return (np.arange(self.length) >= self.washout) & (np.arange(self.length) < self.held)

    def deviation(self, semivariogram: Callable[[Floats], Floats]) -> float:
        """That of the difference between the mean rewards of a pair's blocks, from noise alone."""
        rounds = np.flatnonzero(self.measured)
        apart = np.subtract.outer(rounds, rounds).astype(np.float64)
        return float(np.sqrt(2 * (semivariogram(apart + self.length) - semivariogram(np.abs(apart))).mean()))

    def is_high(self, signs: Ints) -> Bools:
        """For each round and lever, given for each pair whether it is high first (1), second (-1) or not."""
        held = np.arange(self.length) < self.held
        blocks = np.stack([signs > 0, signs < 0], axis=1)
        return np.asarray(blocks[:, :, None] & held[:, None]).reshape(-1, signs.shape[1])

    def signs(self, pairs: int, levers: int, generator: np.random.Generator) -> Ints:
        """Each lever's order is a fair coin, and over a few pairs the levers' coins are orthogonal."""
        rows = (
            np.eye(levers, dtype=np.int64)
            if self.in_turn
            else hadamard(1 << (levers - 1).bit_length())[:, :levers]
        )
        turns = generator.permuted(np.tile(np.arange(len(rows)), (-(-pairs // len(rows)), 1)), axis=1).ravel()
        return np.asarray(rows[turns[:pairs]] * generator.choice([-1, 1], (pairs, 1)), dtype=np.int64)


def candidates(memory: int, allowed: Callable[[Block], bool]) -> list[Block]:
    """Blocks that outlast the memory if the rules allow any, or else short runs with rests that do."""
    for in_turn in (False, True):
        for lengths, washout, rest in (
            (range(memory + 1, 4 * memory + 2), memory, 0),
            (range(1, memory + 1), 0, memory),
            (range(4 * memory + 2, 4 * memory + 60), memory, 0),
        ):
            spaced = lengths[:: len(lengths) // 30 + 1]
            if found := [
                block
                for held in spaced
                for block in _with_least_rest(Block(held, rest, washout, in_turn), allowed)
            ]:
                return found
    return []


def _with_least_rest(block: Block, allowed: Callable[[Block], bool]) -> Iterator[Block]:
    def rested(rest: int) -> Block:
        return Block(block.held, rest, block.washout, block.in_turn)

    low, high = block.rest - 1, block.rest if allowed(block) else max(_LONGEST_REST, block.rest)
    if allowed(rested(high)):
        while low + 1 < high:
            middle = (low + high) // 2
            low, high = (low, middle) if allowed(rested(middle)) else (middle, high)
        yield rested(high)


@dataclass(frozen=True, eq=False)
class Assignment:
    """All that it takes to write the schedule, and whether its analysis compares units with each other."""

    vocabulary: Vocabulary
    clock: Clock | None
    first_round: int
    unit_column: str
    unit_names: Sequence[str]
    low: Floats
    high: Floats
    block: Block
    lead_in: int
    pairs: int
    seed: int
    across_units: bool = False

    @property
    def tested(self) -> Ints:
        return np.flatnonzero(self.high != self.low)

    def signs(self, units: int) -> Ints:
        """For each unit, pair and tested lever."""
        signs = self.block.signs(units * self.pairs, len(self.tested), stream(self.seed, 0))
        return signs.reshape(units, self.pairs, -1)

    def actions(self, signs: Ints) -> Floats:
        """Those of one unit."""
        raised = np.zeros((self.lead_in + 2 * self.block.length * len(signs), len(self.low)), dtype=bool)
        raised[self.lead_in :, self.tested] = self.block.is_high(signs)
        return np.where(raised, self.high, self.low)
