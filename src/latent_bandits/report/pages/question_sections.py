"""The sections on what the levers earned, their response curves, and the back-test."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from latent_bandits.advice.instructions import is_switch
from latent_bandits.base.formatting import amount
from latent_bandits.fitting.backtest_result import Backtest
from latent_bandits.fitting.model import Model
from latent_bandits.report.digests import contributions_digest, effects_digest, folds_digest, with_range
from latent_bandits.report.figures.advice_panels import (
    draw_contributions,
    draw_moving_effect,
    draw_response_curve,
)
from latent_bandits.report.figures.layouts import MOST_CURVES
from latent_bandits.report.pages.html_elements import (
    SMALL,
    Block,
    Bullets,
    Gallery,
    HtmlTable,
    Picture,
    Section,
    Text,
)

_MOST_TESTED_LEVERS, _PERIODS = 6, 12
_NOT_TESTED = (
    "This model was tested only on the last fifth of its log, which is shown below. To test it at several "
    "dates and against simple rivals, fit it again with --folds 4."
)


def lever_sections(model: Model, costs: Mapping[str, float] | None, value: float | None) -> list[Section]:
    """None for a model that lacks its log, or under a grave warning."""
    if model.log is None or model.context.in_doubt:
        return []
    whole, reward = model.contributions(costs, value), model.context.reward
    is_price, every = whole["amount"].isna(), contributions_digest(whole)
    table, digest = whole[~is_price], every[~is_price]
    moved = table[table["amount"] != 0]
    strongest = moved.loc[sorted(moved["contribution"].abs().nlargest(MOST_CURVES).index)]
    units = " and all its units" * bool(model.log.units.any())
    blocks: list[Block] = [
        Text(
            f"This is {reward} over the whole log{units}, less what it would have been without one lever. "
            "A spend counts from 0, and a setting from its least level. Brackets and lines are 90% intervals."
        ),
        HtmlTable.of_text(
            f"What each lever added to {reward}", digest[["lever", "added", "share of the total"]]
        ),
    ]
    if len(strongest) > 1:
        draw = partial(draw_contributions, table=strongest, reward=reward)
        size = (SMALL[0], 0.7 + 0.26 * len(strongest))
        blocks.append(Gallery([Picture.drawn(draw, size, "A bar for each lever's contribution.")]))
    blocks.append(HtmlTable.of_text("When it came", digest[["lever", "at once", "later"]]))
    if "spend" in digest:
        returns = digest.loc[
            table["spend"] != 0, ["lever", "spend", "return on spend", "return on a little more"]
        ]
        blocks += [
            HtmlTable.of_text(f"The return in {reward} for each unit spent", returns),
            Text("A return below 1 means that the lever cost more than it brought.", "aside"),
        ]
    if is_price.any():
        title = f"By how many percent {reward} changes if a price is always 1% higher"
        blocks = [
            *blocks * bool(len(table)),
            HtmlTable.of_text(title, every.loc[is_price, ["lever", "elasticity"]]),
        ]
    return [
        Section("contributions", "What each lever earned", blocks),
        _lift_tests_section(model),
        _moving_section(model, int(model.log.times.max()) + 1),
        _curves_section(model, sorted([*strongest.index, *whole.index[is_price]][:MOST_CURVES])),
    ]


def backtest_section(backtest: Backtest | None) -> Section:
    if backtest is None:
        return Section("backtest", "Back-test", [Text(_NOT_TESTED)])
    effects = effects_digest(backtest)
    cut = f", for the first {_MOST_TESTED_LEVERS}" * (effects.shape[1] > _MOST_TESTED_LEVERS + 1)
    return Section(
        "backtest",
        "Back-test",
        [
            Text(
                "The model was fitted again at several earlier dates, and each fit predicted what followed."
            ),
            Bullets([f"Doubt: {own}" if own in backtest.doubts else own for own in backtest.findings]),
            HtmlTable.of_text(
                "The average miss of each forecast, where less is better", folds_digest(backtest)
            ),
            HtmlTable.of_text(
                f"The effect of one unit of each lever{cut}", effects.iloc[:, : _MOST_TESTED_LEVERS + 1]
            ),
            Text("A placebo moves the levers to other dates, where they should show no effect.", "aside"),
        ],
    )


def _curves_section(model: Model, levers: list[int]) -> Section:
    curves, context, pictures = model.response_curves(), model.context, []
    for lever in levers:
        name = model.vocabulary.names[lever]
        curve = curves[curves["lever"] == name]
        draw = partial(
            draw_response_curve,
            curve=curve,
            reward=context.reward,
            noun=context.noun,
            switch=is_switch(model, lever),
        )
        alt = f"At its greatest level {name} adds {amount(curve['effect'].iloc[-1])} a {context.noun}."
        pictures.append(Picture.drawn(draw, SMALL, alt, name))
    words = (
        f"Each curve is what a lever would add to {context.reward} if it were held at one level, carry-over "
        "included, with the others as in the log. The line is solid where the log has enough such levels, "
        "and dotted where it is a guess. The band is a 90% interval."
    )
    return Section("curves", "Response curves", [Text(words), Gallery(pictures)] if pictures else [])


def _lift_tests_section(model: Model) -> Section:
    context, heading = model.context, "Lift tests"
    rows = [
        (
            f"{own.lever}, from {amount(own.level)} to {amount(own.level + own.change)}",
            *map(with_range, own.intervals),
            "no" if own.disagrees else "yes",
        )
        for own in context.lift_tests
    ]
    table = pd.DataFrame(rows, columns=["test", "it found", "the log alone", "they agree"])
    words = (
        "The model takes in both. Where they disagree it follows the test, since something unrecorded may "
        "drive that lever in the log."
    )
    title = f"What each change adds to {context.reward} in a {context.noun}"
    return Section("lift-tests", heading, [HtmlTable.of_text(title, table), Text(words)] if rows else [])


def _moving_section(model: Model, rounds: int) -> Section:
    heading, reward = "Effects that have moved", model.context.reward
    names = [model.vocabulary.names[lever] for lever in model.fit.predictor.moving_levers[:MOST_CURVES]]
    if not names:
        return Section("moving", heading, [])
    table = model.contributions(by=-(-rounds // _PERIODS)).dropna(subset="amount")
    names = [name for name in names if name in set(table["lever"])]
    pictures = [
        Picture.drawn(
            partial(draw_moving_effect, periods=table[table["lever"] == name], reward=reward),
            SMALL,
            f"What one unit of {name} added to {reward}, from the start of the log to its end.",
            name,
        )
        for name in names
    ]
    words = (
        f"This is what one unit of a lever added to {reward} in each stretch of the log, with a 90% "
        "interval. Plans use the effect as it is at the end."
    )
    return Section("moving", heading, [Text(words), Gallery(pictures)] if pictures else [])
