"""Whether the advice holds up, on a confounded log."""

import numpy as np
import pandas as pd

import latent_bandits as lb
from benchmarks.tables import TEXT, Table
from tests.advice.logs import SPENDS, marketing

TITLE = "Confounding"
_WEEKS, _AFTER = 26, 20


def measure(quick: bool) -> list[Table]:
    return [_marketing(range(2 if quick else 20))]


def _marketing(seeds: range) -> Table:
    rows = [
        {
            "Controls": ", ".join(controls) or "none",
            **pd.DataFrame(_outcome(seed, controls) for seed in seeds).sum(),
        }
        for controls in ([], ["season"])
    ]
    caption = (
        f"{len(seeds)} simulated logs of 200 weeks, in which ten continuous spends and the sales all "
        "follow the season. A gain is promised if its interval over the log lies above 0, and denied if "
        "the true gain is below that interval."
    )
    return Table("Confounded marketing", caption, dict.fromkeys(rows[0], "d") | {"Controls": TEXT}, rows)


def _outcome(seed: int, controls: list[str]) -> dict[str, bool]:
    log, effect = marketing(seed)
    schedule = lb.advise(lb.learn(log, actions=SPENDS, reward="sales", controls=controls), _WEEKS)
    spent, mean = log[SPENDS].to_numpy(), np.tile(log[SPENDS].mean(), (_WEEKS + _AFTER, 1))
    planned = np.concatenate([spent, schedule.plan.actions, mean[:_AFTER]])
    gain = effect(planned).sum() - effect(np.concatenate([spent, mean])).sum()
    promised = schedule.over_log.low > 0
    return {
        "Warned": bool(schedule.warnings),
        "Promised a gain": promised,
        "Denied": promised and gain < schedule.over_log.low,
    }
