"""Rounds that an undated log shares with what a study already has."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from latent_bandits.base.formatting import count
from latent_bandits.study.rounds import Round

_CHANCE_OF_A_FALSE_MATCH = 1e-4
_LONGEST_RUN = 64


def counted_once(logged: Sequence[Round], earlier: Sequence[Round], notes: list[str]) -> list[Round]:
    """`logged` without the rewards of runs that another series has, and with a remark added to `notes`.

    Their actions stay, since they are the past of the rounds that follow.
    """
    own = {known.series for known in logged}
    others = [known for known in earlier if known.series not in own and known.reward is not None]
    rewarded = [known for known in logged if known.reward is not None]
    if not others or not rewarded:
        return list(logged)
    length = _telling_length(rewarded, len(others))
    seen = {content for content, _ in _runs(others, length)}
    shared = {
        (known.series, known.number)
        for content, run in _runs(rewarded, length)
        if content in seen
        for known in run
    }
    if shared:
        notes.append(
            f"The study already has {count(len(shared), 'round')} of this log, with the same actions and "
            "rewards in the same order, so those rewards count once."
        )
    return [
        replace(known, reward=None) if (known.series, known.number) in shared else known for known in logged
    ]


def _telling_length(rounds: Sequence[Round], others: int) -> int:
    """How long a run must be not to recur by chance. Rewards of 0 or 1 need a longer one than sales do."""
    counts = Counter((known.action, known.reward) for known in rounds)
    alike = sum(times**2 for times in counts.values()) / len(rounds) ** 2
    if alike == 1:
        return _LONGEST_RUN
    return min(math.ceil(math.log(_CHANCE_OF_A_FALSE_MATCH / (len(rounds) * others), alike)), _LONGEST_RUN)


def _runs(rounds: Sequence[Round], length: int) -> Iterator[tuple[int, list[Round]]]:
    """Each run of one series, with a hash of its content. One that hardly moves tells nothing."""
    for _, group in groupby(rounds, lambda known: known.series):
        series = list(group)
        rows = [hash((known.action, known.reward)) for known in series]
        moves = [before != after for before, after in pairwise(rows)]
        for first in range(len(series) - length + 1):
            if sum(moves[first : first + length - 1]) >= length / 4:
                yield hash(tuple(rows[first : first + length])), series[first : first + length]
