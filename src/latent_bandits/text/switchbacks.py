"""What a user is told of a switchback experiment. A `noun` is what a round is called."""

from collections.abc import Sequence

from latent_bandits.base.formatting import amount, count, in_words

SHORT_RUN = "The rules allow no run that outlasts the memory, so the lift is that of a short run."


def length(rounds: int, units: int, noun: str) -> str:
    where = f" in {units:,} units" * (units > 1)
    return f"Run the experiment for {count(rounds, noun)}{where}."


def power(levers: Sequence[str], lift: float, chance: float, noise: float, memory: int, noun: str) -> str:
    return (
        f"That detects a lift of {amount(lift)} a {noun} from {in_words(levers)} with a chance of "
        f"{chance:.0%}, given noise of {amount(noise)} and a memory of {count(memory, noun)}."
    )


def blocks(held: int, rest: int, washout: int, noun: str, *, across_units: bool, in_turn: bool) -> str:
    lines = [f"In each pair of blocks of {count(held, noun)}, a coin decides which has the high level."]
    lines += ["Units are compared at the same time, so the noise leaves out what they share."] * across_units
    lines += ["The levers take turns, one in each pair."] * in_turn
    lines += [f"A rest of {count(rest, noun)} follows each block."] * bool(rest)
    lines += [f"The first {count(washout, noun)} of a block will not be measured."] * bool(washout)
    return " ".join(lines)
