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
# The defaults were chosen on seeds below this.
_FIRST_SEED = 200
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
    earned = {name: play(users, kind(users, days), days)[0] for name, kind in senders.items()}
    with tempfile.TemporaryDirectory() as folder:
        earned["Study"], sent = play(users, StudySender(Path(folder, "users.study"), users), days)
    return {name: own[-LAST_DAYS:].mean() for name, own in earned.items()} | {
        "Oracle": simulated.oracle_rate(users),
        "Lift throughout": (earned["Study"] - earned["Random"]).mean(),
        "Broken": broken_caps(sent),
    }


def measure(quick: bool) -> list[Table]:
    count, days, seeds = (30, 40, range(1)) if quick else (200, 120, range(_FIRST_SEED, _FIRST_SEED + 6))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        trials = {
            world: [pool.submit(trial, Users(world, count, seed), days) for seed in seeds] for world in WORLDS
        }
        rows = [_row(world, [one.result() for one in own]) for world, own in trials.items()]
    shares = dict.fromkeys(["Study", "Study / knows", "Its worst seed", "Over all days", *RIVALS], ".0%")
    columns = {"Users": TEXT, "Random": ".3f", "Oracle": ".3f"} | shares | {"Caps broken": "d"}
    caption = (
        f"Simulated: {count} unlike users over {days} days, with rewards of 0 or 1, at most {CAP} messages "
        f"in any {WEEK} days, and the last {DELAY} days' rewards unknown; {len(seeds)} seeds, other than "
        "those on which the defaults were chosen. Random flips a coin when the cap allows, and the oracle "
        "plans exactly for each user's true parameters. Their columns are the expected reward of a user in "
        f"a day, and the others are shares of the way from the one to the other, over the last {LAST_DAYS} "
        "days. Each user forgets at a rate of their own, and habituation does not act on the log odds, so "
        "the study's model is true of none of these worlds. Knows the population is given the true model "
        "and the spread of the users' traits, and must only learn who is who. Each user alone is Thompson "
        "sampling on a logistic model with the true mean rate of forgetting. Random weekdays sends on "
        "three fixed days for each user."
    )
    return [Table("The share of the oracle's lift over random sending", caption, columns, rows)]


def _row(world: str, trials: list[dict[str, float]]) -> dict[str, object]:
    earned = {name: np.array([one[name] for one in trials]) for name in trials[0]}
    most = earned["Oracle"] - earned["Random"]
    lifts = {name: earned[name] - earned["Random"] for name in ("Study", *RIVALS)}
    return {name: lift.sum() / most.sum() for name, lift in lifts.items()} | {
        "Users": world,
        "Study / knows": lifts["Study"].sum() / lifts["Knows the population"].sum(),
        "Random": earned["Random"].mean(),
        "Oracle": earned["Oracle"].mean(),
        "Its worst seed": (lifts["Study"] / most).min(),
        "Over all days": earned["Lift throughout"].sum() / most.sum(),
        "Caps broken": int(earned["Broken"].sum()),
    }
