"""What a user is told of a log, its fit and its back-test. A `noun` is what a round is called."""

from collections.abc import Iterable, Sequence

from latent_bandits.base.arrays import Floats
from latent_bandits.base.formatting import amount, count, estimate, in_words, score, span
from latent_bandits.base.intervals import LEVEL

# Warnings on a log and its fit


def levers_together(levers: Sequence[str]) -> str:
    return (
        f"The levers {in_words(levers)} move together, so the log tells their effects apart less well. If "
        "something drives them all and the reward too, such as demand, add it as a control."
    )


def never_moved(levers: Sequence[str]) -> str:
    return f"The log never moves {in_words(levers)}, so it says nothing of the effect."


def hardly_moved(levers: Sequence[str], *, controls: bool, units: bool) -> str:
    apart = " apart from the controls" if controls else " within a unit" * units
    return f"The log hardly moves {in_words(levers)}{apart}, so it says little of the effect."


def slowly_moved(levers: Sequence[str]) -> str:
    return (
        f"The log hardly moves {in_words(levers)} from one round to the next, so it cannot tell an "
        "effect from a drift in the reward, nor say what switching would do."
    )


def follows_rewards(levers: Sequence[str]) -> str:
    return (
        f"Past rewards predict {in_words(levers)}. If the actions were chosen in reaction to "
        "rewards, the fitted effects may not be causal. A randomised experiment would settle it, and "
        "design says how long that takes."
    )


def long_memory(lags: int) -> str:
    return (
        f"Actions more than {count(lags, 'round')} back still explain the reward, so the memory "
        "may be longer than the lags. Try more lags."
    )


def too_few_rounds(equations: int, unknowns: int) -> str:
    return (
        f"Too few rounds for the effects asked for: {equations:,} usable rounds for {unknowns:,} "
        "effects. Only the strongest can show. Give a longer log, or fewer levers."
    )


LEVERS_ADD_NOTHING = (
    "As far as the log can show, the levers add nothing: chance would explain the effects that "
    "were fitted. A longer log, or larger changes of the levers, would settle it."
)


def not_positive(violation: float) -> str:
    return (
        f"The log shows a lever in positive lowering the reward at some lag, by {violation:.0f} "
        "standard errors. Holding that at 0 distorts the other effects. Leave the lever out of "
        "positive, or add the control that explains it."
    )


def poor_forecast(ours: float, theirs: float) -> str:
    return (
        "The model predicts the held-out rounds far worse than a plain baseline with the controls "
        f"does: R² is {score(ours)} against {score(theirs)}. Something may have changed late in the "
        "log."
    )


def wild_rewards(reward: str, values: Floats, places: Sequence[str], *, fitted: bool) -> str:
    """`places` are those of the first `values`."""
    named = [f"{value:.12g} in {place}" for value, place in zip(values, places, strict=False)]
    named += [f"{len(values) - len(places):,} more"] * (len(values) > len(places))
    subject = f"far from all the other values of {reward}"
    if fitted:
        return (
            f"Least squares is thrown by what lies {subject}: {in_words(named)}. Correct it, or use the "
            "default method."
        )
    return (
        f"Left out as {subject}: {in_words(named)}. Correct a typo. If a value is real, "
        "confirm its row with --confirm (in Python, confirm=)."
    )


def unnamed_wild_rewards(reward: str) -> str:
    return f"Some values of {reward} are far from all the others. The warnings of the fit name them."


# Notes on what a fit found


def closed_rounds(reward: str, condition: str, rounds: int) -> str:
    return (
        f"{reward} is always 0 when {condition}, so those {count(rounds, 'round')} count "
        "as closed: they are predicted to be 0, and are not fitted."
    )


def unfitted_rounds(dropped: int, fittable: int, lags: int) -> str:
    return (
        f"{dropped:,} of {fittable:,} rounds are not fitted, as the {count(lags, 'round')} before "
        "them are not all known. The default method fits those too."
    )


def unknown_pasts(short: int, fittable: int, lags: int) -> str:
    return (
        f"Of the {fittable:,} rounds fitted, {short:,} come within {count(lags, 'round')} of a "
        "start or a gap. Their unknown past actions are taken to be the usual ones."
    )


def baseline_shifts(reward: str, times: Sequence[str]) -> str:
    return f"The baseline of {reward} shifts at {in_words(times)}, which the fit allows for."


def moved_late(levers: Sequence[str]) -> str:
    return (
        f"The log moves {in_words(levers)} only in the held-out rounds, its last fifth. The held-out R² "
        "comes from a fit that never saw that, so it may be poor. The effects use all rounds."
    )


def missing_zeros(reward: str) -> str:
    return (
        f"Rounds without a row are taken to have had no {reward}, and counts to vary as "
        "Poisson's do. Their actions are unknown, so forecasts have no interval. To have one, add their rows."
    )


# A model's summary


def effects_found(terms: Iterable[str], lags: int, noun: str) -> str:
    effects = {
        "additive": "effects of the levers by themselves",
        "same-round": "interactions within a round",
        "carry-over": "carry-over that changes how well a lever works later",
    }
    found = in_words([effects[term] for term in terms if term in effects])
    return f"The log shows {found}, followed up to {count(lags, noun)} back." if found else NO_EFFECT


def model_summary(
    findings: Sequence[str], reward: str, link: str, ours: float, theirs: float, *, controls: bool
) -> str:
    """`ours` and `theirs` are the held-out R² with and without the levers."""
    rival = "the controls alone" if controls else "the baseline alone"
    scale = {"log": f" Effects multiply {reward}.", "logit": f" Effects multiply the odds of {reward}."}
    return (
        f"{' '.join(findings)}{scale.get(link, '')} On held-out rounds the model predicts {reward} with an "
        f"R² of {score(ours)}, against {score(theirs)} for {rival}."
    )


# The reasons for a verdict on trust

CANNOT_SHOW = "The log cannot show what the levers would do: see the warnings."
NO_EFFECT = "The log shows no effect of the levers."
SOME_EFFECTS = "The log shows effects"
AGAINST_CHANCES = "The model disagrees with the effects that the chances of the actions show by themselves."
UNCLEAR_GAIN = "The log cannot rule out that going on as before is as good."


def backtest_doubt(doubt: str) -> str:
    return f"The back-test raises a doubt. {doubt}"


def clear_gain(*, within_rules: bool) -> str:
    return f"The gain{' within your rules' * within_rules} is clear of zero"


def grounds_for_trust(clear: str, *, unrandomised: Sequence[str], agrees: bool, warned: bool) -> str:
    if unrandomised:
        return (
            f"{clear}, but chance may not have chosen {in_words(unrandomised)}, so something that the log "
            "leaves out could explain it. If chance did, fit again and name it in --randomised."
        )
    if not agrees:
        return f"{clear}, but a second, plainer estimate does not bear it out."
    if warned:
        return f"{clear} and a second estimate agrees, but see the warnings."
    return f"{clear}, chance chose the levers, and a second estimate agrees."


# A back-test's findings

RIVALS = {
    "controls": "the controls alone",
    "last_season": "last season's values",
    "ridge": "ridge regression on lags",
}


def backtest_summary(findings: Sequence[str], failed: int) -> str:
    verdict = f"fails {failed} of its {len(findings)} checks" if failed else "passes every check"
    return " ".join([f"The model {verdict}.", *findings])


def against_rival(folds: int, ratio: float, rival: str) -> str:
    """`ratio` is the model's error over that of one of the `RIVALS`."""
    miss = abs(1 - ratio)
    size = f"{miss:.0%} {'less' if ratio < 1 else 'more'} than" if miss >= 0.005 else "as much as"
    return f"Over {count(folds, 'fold')} the model missed by {size} the best simple rival, {RIVALS[rival]}."


def coverage(share: float) -> str:
    return f"Its {LEVEL:.0%} intervals held {share:.0%} of the rewards."


def agreement(disputed: Sequence[str]) -> str:
    if disputed:
        return f"The folds disagree on the effect of {in_words(disputed)}, beyond their intervals."
    return "The folds agree on each lever's effect, within their intervals."


def gain_kept(share: float) -> str:
    return f"Their advice keeps {share:.0%} of the gain of today's."


def placebos(alarms: int, tries: int, *, passed: bool) -> str:
    verdict = "as chance allows" if passed else "which is more than chance explains"
    return f"Levers shifted in time seemed to act in {alarms} of {tries} tries, {verdict}."


def against_lift_test(lever: str, tested: Sequence[float], logged: Sequence[float]) -> str:
    return (
        f"The lift test of {lever} found {estimate(tested)} ({span(tested)}), but the log alone gives "
        f"{estimate(logged)} ({span(logged)}). The model follows the test. Something unrecorded may drive "
        "that lever in the log, and others like it too."
    )


def steadied(lever: str, reward: str) -> str:
    return (
        f"While it is on, {lever} follows {reward} more closely than its effect can explain. So only its "
        "start and its end count, at its mean share of a unit's size, and the units without it are the "
        "control."
    )


def chance_of_on(column: str, lever: str) -> str:
    return f"{column} is read as the chance that {lever} is on, since that matches how often it was."


def against_centred_effect(
    lever: str, lag: int, noun: str, found: Sequence[float], model: float, *, change: bool
) -> str:
    when = f"{count(lag, noun)} later" if lag else "at once"
    what = f"the change over time in what {lever} adds {when}" if change else f"what {lever} adds {when}"
    return (
        f"By the chances of the actions alone, {what} is {estimate(found)} ({span(found)}), but the model "
        f"has {amount(model)}. Its plans may be wrong about that lever."
    )


WITHOUT_A_MODEL = "Effects that need no model"


def centred_effect(lever: str, found: Sequence[float], model: float) -> str:
    return f"{lever} adds {estimate(found)} ({span(found)}) at once, where the model has {amount(model)}."


TOO_FEW_CHANCES = "Too few actions were left to chance to give effects that need no model."
