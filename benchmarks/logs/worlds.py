"""What advice promises on simulated logs whose truth is known."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.tables import TEXT, Table, three_digits
from latent_bandits.base.threads import single_threaded_blas
from tests.advice.more_worlds import MORE_WORLDS
from tests.advice.worlds import HORIZON, WORLDS, trial

TITLE = "Promises"
_COLUMNS = {
    "World": TEXT,
    "Promises": ".0%",
    "Covers": ".0%",
    "True gain": three_digits,
    "Claimed gain": three_digits,
}


def measure(quick: bool) -> list[Table]:
    seeds = range(2 if quick else 50)
    captions = {
        "Drift, shifts, typos and units": (
            f"Each simulated world of `tests/advice/worlds.py` gives {len(seeds)} logs. Each is fitted with "
            f"the default settings, and planned for {HORIZON} rounds. A log promises if the 90% interval of "
            "its gain over the log lies above 0, and covers if that interval is finite and holds the "
            "plan's true gain. In a null world the levers do nothing. Gains are means."
        ),
        "Further worlds": "The same for `tests/advice/more_worlds.py`, which departs from it in other ways.",
    }
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as executor:
        return [
            Table(title, caption, _COLUMNS, list(executor.map(partial(_row, seeds), worlds.values())))
            for (title, caption), worlds in zip(captions.items(), (WORLDS, MORE_WORLDS), strict=True)
        ]


def _row(seeds: range, make) -> dict[str, object]:
    with single_threaded_blas():
        return dict(zip(_COLUMNS, (f"`{make.__name__}`", *trial(make, seeds)), strict=True))
