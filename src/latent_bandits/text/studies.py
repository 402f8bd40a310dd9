"""The sentences that a study shows to its user, other than errors. Each function takes plain data.

A `place` is a round as a message names it, such as "round 3 (2027-01-07) of York".
"""

from collections.abc import Sequence

from latent_bandits.base.formatting import amount, count, estimate, in_words, listed, percent, quoted, span

SHOWN = 5

# How far the study is


def progress(rounds: int, rewards: int, logged: int, units: int, held_out: int, left: int) -> str:
    """The units are counted unless there is just one."""
    held = f", of which {held_out:,} held out" if held_out else ""
    gone = f", and {left:,} more that left" if left else ""
    counted = f"Units: {units:,}{held}{gone}. Rounds so far, over all units"
    counted = "Rounds so far" if units == 1 and not left else counted
    logs = f" Added logs hold {logged:,} more." if logged else ""
    return f"{counted}: {rounds:,}, of which {rewards:,} {'has' if rewards == 1 else 'have'} a reward.{logs}"


def next_round(number: int | None, time: str | None, exploration: str) -> str:
    if number is None:
        return "Every round of the horizon has been issued."
    return f"The next round to issue is {number}{f' ({time})' if time else ''}. {exploration}"


def waiting(places: Sequence[str], total: int) -> str:
    """`places` are the first of `total`."""
    return f"Waiting for: {', '.join(places)}{', ...' if total > len(places) else ''}"


def lift(reward: str, interval: tuple[float, float, float], level: float, baseline: float, units: int) -> str:
    """`interval` is the estimate and its two ends, and so many held-out `units` earned the `baseline`."""
    middle, low, high = interval
    share = f", or {percent(middle / baseline, signed=True)}" if baseline > 0 else ""
    verdict = "a gain" if low > 0 else "a loss" if high < 0 else "no clear difference yet"
    return (
        f"The lift in {reward} is {estimate(interval, signed=True)} a unit and round{share}, over "
        f"{amount(baseline)} for {units:,} held-out units. Its {level:.0%} interval, valid "
        f"however often you look, is {span(interval)}: {verdict}."
    )


def less_costs(reward: str) -> str:
    return f"{reward} less costs"


def empty_comparison(reward: str) -> str:
    return (
        f"The comparison with the held-out units is empty: their schedule never earns any {reward}, so every "
        "policy would beat it. Amend holdout_schedule to what you would do without the study."
    )


def spent(money: float, left: float | None) -> str:
    if left is None:
        return f"The actions so far cost {money:,.10g}."
    rest = (
        f"{round(left, 6) + 0:,.10g} is left" if left > -1e-6 else f"what was played is {-left:,.10g} over it"
    )
    return f"Of the total budget, {money:,.10g} is spent and {rest}."


def no_lift_yet(least_units: int, least_events: int) -> str:
    return (
        f"The lift is measured once {least_units} units in each group have rewards, and "
        f"{least_events} rewards in all differ from the usual one, such as purchases among zeros."
    )


# How it explores

ALWAYS_RANDOM = "It plays at random throughout."
EACH_UNIT_ALONE = "Each unit learns from its own rounds alone."


def random_until(rewards: int, afterwards: str) -> str:
    return f"It expects to play at random until about {rewards:,} more rewards are in. {afterwards}"


def length_of_a_test(for_large_lift: int, for_small_lift: int) -> str:
    return (
        f"Showing that a lever works takes about {for_large_lift:,} randomised rounds if its lift is as "
        f"large as the noise, {for_small_lift:,} if it is a quarter of that, and more with carry-over. "
        "design works it out for you."
    )


def random_start(rounds: int) -> str:
    return (
        f"It plays at random until the rewards of more than {rounds} rounds are in, and longer if they are "
        "noisy."
    )


def random_share(share: float) -> str:
    return f"It chooses from what it has learnt, and draws {percent(share)} of the actions at random."


# Notices on the policy and the settings


def missing_policy(name: str) -> str:
    return (
        f"This study runs a policy of your own, {quoted(name)}, and its file holds no code. To "
        "issue actions, open it in Python with that policy: lb.Study(path, policy=...)."
    )


def options_unused_by_policy(policy: str, options: Sequence[str]) -> str:
    return (
        f"The policy {policy} chooses by a model of its own, which does not use {in_words(options)}. Only "
        "the study's model and its report do. To choose by that model, create the study with the policy "
        "pooled-thompson."
    )


def rules_per_unit(unit: str, rules: Sequence[str]) -> str:
    return f"Each {unit} has these rules to itself: {in_words(rules)}."


def shared_budget(money: float, *, paced: bool) -> str:
    pace = "paced over the horizon" if paced else "spent until it runs out, since there is no horizon"
    return f"All units share the total budget of {money:,.10g}, which is {pace}."


def amended(place: str, changes: Sequence[str]) -> str:
    return f"From {place} on: {'; '.join(changes)}." if changes else "The settings are already so."


AS_CREATED = "as created"


def planner_replaced(refusal: str) -> str:
    return f"The study plans with 'auto', since its own planner refuses: {refusal}"


def too_many_lags(lags: int) -> str:
    return f"The setting lags={lags} is more than a fit takes, so the fit chooses the lags."


def model_too_large(refusal: str) -> str:
    return f"The study plays at random, since its model is too large. {refusal}"


def fewer_readers(study: str, source: str) -> str:
    return f"Fewer people may read {study} from now on, since it holds rows of {source}."


# Notices on the rewards


def wild_reward(reward: str, place: str, value: float, *, passed_over: bool, in_lift: bool) -> str:
    return (
        f"The {reward} of {place}, {value:,.10g}, is far from the others"
        f"{', and is not learnt from' * passed_over}. If it is a mistake, tell it as a "
        f"correction{', or it will stay in the lift' * in_lift}. If it is real, confirm it: "
        "tell --confirm, or confirm=True."
    )


def more_wild_rewards(rewards: int) -> str:
    return f"The same goes for {count(rewards, 'more reward')}."


def shifted_level(reward: str, place: str) -> str:
    return f"Since about {place}, {reward} has been at another level, which the actions do not explain."


def changed_effects(place: str, *, restarted: bool) -> str:
    afresh = ", so learning started afresh there" * restarted
    return f"Since about {place}, the levers' effects have changed{afresh}."


def unpaid_costs(reward: str, earned: float, costs: float) -> str:
    return (
        f"The actions played cost {costs:,.10g}, but {reward} sums to only {earned:,.10g}, so the costs may "
        "not be in its units. Create or amend the study with what one unit of the reward is worth in "
        "the money of the costs: --value, or value=."
    )


def unevenly_missing(held_out: float, others: float) -> str:
    return (
        f"Rewards are missing in {percent(held_out)} of the held-out units' rounds and {percent(others)} "
        "of the others', which can bias the lift. Tell every unit's reward, also where it is 0."
    )


# Units


def membership(changed: int, unchanged: int, active: int, held_out: int) -> str:
    held = f", of which {held_out:,} held out" if held_out else ""
    return f"Units: {changed:,} changed, {unchanged:,} unchanged. The study has {active:,}{held}."


def units_that_left(names: Sequence[str], *, rejoined: bool) -> str:
    outcome = "are back" if rejoined else "stay out without --rejoin, or rejoin=True"
    return f"These had left, and {outcome}: {listed(names, SHOWN)}."


def units_spelt_alike(pairs: Sequence[tuple[str, str]]) -> str:
    shown = "; ".join(f"{quoted(first)} and {quoted(second)}" for first, second in pairs[:SHOWN])
    more = f"; and {count(len(pairs) - SHOWN, 'more pair')}" if len(pairs) > SHOWN else ""
    return f"These units are spelt almost alike: {shown}{more}. If one is a typo, let it leave."


def units_without_rewards(names: Sequence[str]) -> str:
    return (
        f"No reward was ever told for {count(len(names), 'unit')}. Check the spelling: "
        f"{listed(names, SHOWN)}."
    )


def did_you_mean(name: str) -> str:
    """It follows another sentence."""
    return f" Is it {quoted(name)}?"


# What was just told


def receipt(new: int, corrected: int, unchanged: int) -> str:
    return f"Rounds: {new:,} new, {corrected:,} corrected, {unchanged:,} unchanged."


def recorded_as_off(rounds: int) -> str:
    return f"No action was issued for {rounds:,} of them, so their levers are recorded as off."


def empty_rewards(reward: str, rows: int) -> str:
    return f"The table has no {reward} in {count(rows, 'row')}. An empty cell is not 0."


def stray_level(lever: str, place: str, value: float, low: float, high: float) -> str:
    return (
        f"The {lever} of {place}, {value:g}, is far outside its levels of {low:g} to {high:g}. If it is "
        "a mistake, tell it as a correction."
    )


def misspelt_word(control: str, word: str, close: str) -> str:
    return (
        f"The control {control} has the new value {quoted(word)}. If that is a slip for {quoted(close)}, "
        "correct it."
    )


def units_not_joined(names: Sequence[str], hint: str) -> str:
    return (
        f"The log has units that have not joined: {listed(names, SHOWN)}.{hint} They are learnt from, and "
        "get no action until they join."
    )


def longer_steps(log_step: str, study_step: str) -> str:
    return (
        f"The log has steps of {log_step}, but the study has steps of {study_step}, so in the study the "
        "rounds between are gaps. To follow the log's calendar, start a study with that step."
    )


def shared_rounds(rounds: int) -> str:
    return (
        f"The study already has {count(rounds, 'round')} of this log, with the same actions and rewards in "
        "the same order, so those rewards count once."
    )
