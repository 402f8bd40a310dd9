"""A study over 200 simulated users for 120 days, beside an oracle and simpler senders."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import latent_bandits as lb
from benchmarks.study import users as simulated
from benchmarks.study.users import CAP, DELAY, WEEK, WORLDS, Users, broken_caps, play
from benchmarks.tables import TEXT, Table
from latent_bandits.base.arrays import Bools, Floats, Ints

TITLE = "Many users"
LAST_DAYS = 30
RIVALS = {
    "Knows the population": simulated.KnowsThePopulation,
    "Each user alone": simulated.EachAlone,
    "Pooled, no carry-over": simulated.WithoutCarryOver,
    "Random weekdays": simulated.RandomWeekdays,
}


class StudySender:
    def __init__(self, path: Path, users: Users, **settings: object) -> None:
        self._names = list(range(users.count))
        self.study = lb.Study.create(
            path,
            actions=["send"],
            unit="user",
            units=self._names,
            per_window={"send": (CAP, WEEK)},
            seed=users.seed,
            **settings,
        )

    def ask(self, day: int, states: Ints) -> Bools:
        return (self.study.ask(at=day)["send"] == "on").to_numpy()

    def tell(self, day: int, states: Ints, sent: Bools, rewards: Floats) -> None:
        self.study.tell(day, rewards, units=self._names)


def trial(users: Users, days: int) -> dict[str, float]:
    """Each sender's mean expected reward in the last days, and the weeks in which the study broke the cap."""
    senders = {"Random": simulated.CoinFlips} | RIVALS
    outcome = {
        name: play(users, kind(users, days), days)[0][-LAST_DAYS:].mean() for name, kind in senders.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        expected, sent = play(users, StudySender(Path(folder, "users.study"), users), days)
    return outcome | {
        "Oracle": simulated.oracle_rate(users),
        "Study": expected[-LAST_DAYS:].mean(),
        "Broken": broken_caps(sent),
    }


def measure(quick: bool) -> list[Table]:
    count, days, seeds = (30, 40, range(1)) if quick else (200, 120, range(6))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        trials = {
            world: [pool.submit(trial, Users(world, count, seed), days) for seed in seeds] for world in WORLDS
        }
        rows = [_row(world, [one.result() for one in own]) for world, own in trials.items()]
    columns = {"Users": TEXT, "Random": ".3f", "Oracle": ".3f"} | dict.fromkeys(
        ["Study", "Its worst seed", *RIVALS], ".0%"
    )
    caption = (
        f"Simulated: {count} unlike users over {days} days, with rewards of 0 or 1, at most {CAP} messages "
        f"in any {WEEK} days, and the last {DELAY} days' rewards unknown; {len(seeds)} seeds. Random flips "
        "a coin when the cap allows, and the oracle plans exactly for each user's true parameters. Their "
        f"columns are the expected reward of a user in a day, over the last {LAST_DAYS} days. The others "
        "are shares of the way from the one to the other. Each user forgets at a rate of their own, which "
        "the study's model cannot express. In the second world, habituation scales the lift in the chance "
        "itself. Each user alone is Thompson sampling on a logistic model with the true mean rate. Random "
        "weekdays sends on three fixed days for each user."
    )
    return [
        Table(
            "The share of the oracle's lift over random sending",
            caption,
            columns | {"Caps broken": "d"},
            rows,
        )
    ]


def _row(world: str, trials: list[dict[str, float]]) -> dict[str, object]:
    earned = {name: np.array([one[name] for one in trials]) for name in trials[0]}
    lifts = {name: own - earned["Random"] for name, own in earned.items()}
    return (
        {"Users": world, "Random": earned["Random"].mean(), "Oracle": earned["Oracle"].mean()}
        | {name: lifts[name].sum() / lifts["Oracle"].sum() for name in ("Study", *RIVALS)}
        | {
            "Its worst seed": (lifts["Study"] / lifts["Oracle"]).min(),
            "Caps broken": int(earned["Broken"].sum()),
        }
    )
