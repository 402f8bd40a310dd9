"""The sections that explain a model: its effects, its carry-over and how well it predicts."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.formatting import amount, count, estimate, in_words, known, score, span
from latent_bandits.base.intervals import LEVEL
from latent_bandits.estimation.result import Fit
from latent_bandits.fitting.model import Model
from latent_bandits.model.reward_model import RewardModel
from latent_bandits.report.effects import UNMOVED, Curve, Effects, Intervention
from latent_bandits.report.figures.layouts import MOST_CURVES
from latent_bandits.report.figures.panels import draw_carry_over, draw_effect, draw_holdout
from latent_bandits.report.pages.html_elements import (
    SMALL,
    WIDE,
    Block,
    Bullets,
    Cell,
    Gallery,
    HtmlTable,
    Picture,
    Section,
    Text,
    Tile,
    Tiles,
)
from latent_bandits.tables.logbook import Layout
from latent_bandits.text.fits import WITHOUT_A_MODEL

_SHOWN_LAGS = 2

_MOST_FINDINGS, _MOST_PAIRED_LEVERS = 3, 20
_MOST_LEVERS, _MOST_SETTINGS = 6, 31


def findings(effects: Effects) -> list[str]:
    """The strongest effects that are clear, a sentence each."""
    levers = [lever for lever in effects.strongest_levers(len(effects.names)) if effects.curves[lever].clear]
    pairs = effects.strongest_pairs(1) if effects.has_carry_over else []
    return [
        *(_effect_in_words(effects, lever) for lever in levers[:_MOST_FINDINGS]),
        *(_pair_in_words(effects, *pair) for pair in pairs if effects.carry_over[pair[0]][pair[1]].clear),
    ]


def model_sections(model: Model, effects: Effects) -> list[Section]:
    rival = "the controls alone" if model.context.control_names else "the average alone"
    return [
        effects_section(effects, model.findings, doubtful=model.context.in_doubt),
        modifier_section(model, effects),
        carry_over_section(effects),
        _centred_section(model),
        holdout_section(
            model.fit,
            effects,
            Tile(f"R² of {rival}", score(model.controls_r2), "for comparison"),
        ),
        _log_section(model),
    ]


def _centred_section(model: Model) -> Section:
    context, effects = model.context, model.context.centred_effects
    shown = set(list(dict.fromkeys(own.lever for own in effects))[:MOST_CURVES])
    rows = [
        [
            Cell(f"{own.lever}, {f'{count(own.lag, context.noun)} later' if own.lag else 'at once'}"),
            Cell(estimate(own.effect), remark=f"({span(own.effect)})"),
            Cell(known(own.model, own.effect.high - own.effect.estimate), remark="disagrees" * own.disagrees),
            Cell(estimate(own.change), remark=f"({span(own.change)})"),
        ]
        for own in effects
        if own.disagrees
        or (own.lever in shown and (own.lag <= _SHOWN_LAGS or own.effect.low * own.effect.high > 0))
    ]
    header = ["lever", "without a model", "the model", "change over time"]
    words = (
        "These follow from the chances of the actions, as in a micro-randomised trial. A later effect "
        "includes what the policy and the rules did in between, and an arm counts against the average arm. "
        f"The change is from the first rounds to the last. Beyond {count(_SHOWN_LAGS, context.noun)}, only "
        "clear effects are listed."
    )
    table = HtmlTable(f"What one unit of each lever adds to {context.reward}", header, rows)
    return Section("centred", WITHOUT_A_MODEL, [table, Text(words)] if rows else [])


def effects_section(effects: Effects, remarks: Sequence[str] = (), *, doubtful: bool = False) -> Section:
    heading = "What each lever does over time"
    if not effects.has_effects:
        words = f"In this model one change has no effect, with every lever {effects.usual_words}."
        return Section("effects", heading, [Text(words)])
    blocks: list[Block] = [
        Text(
            f"Change one lever for a single {effects.noun}, and otherwise keep each {effects.usual_words}. "
            f"This is what happens to {effects.reward} at once (0) and later, carry-over included."
        )
    ]
    blocks += map(Text, remarks)
    if doubtful:
        blocks.append(Text("Given the warnings, these are patterns in the log, and may not be real effects."))
    levers = [
        lever for lever in effects.strongest_levers(MOST_CURVES) if effects.changes[lever].words != UNMOVED
    ]
    pictures = [
        Picture.drawn(
            partial(draw_effect, effects=effects, lever=lever),
            SMALL,
            alt=_effect_in_words(effects, lever),
            caption=f"{effects.names[lever]}: {effects.changes[lever].words}",
        )
        for lever in sorted(levers)
    ]
    blocks += [Gallery(pictures), _effects_table(effects)]
    if len(effects.names) > MOST_CURVES:
        blocks.append(Text(f"The {len(levers)} strongest levers are drawn. The table has them all.", "aside"))
    if effects.uncertainty is not None:
        words = (
            f"Shaded bands and ranges are {LEVEL:.0%} intervals: if the model fits, about nine in ten hold "
            "the true effect. Where one includes zero, the log cannot tell whether the change helps or hurts."
        )
        blocks.append(Text(words, "aside"))
    return Section("effects", heading, blocks)


def carry_over_section(effects: Effects) -> Section:
    heading = "Carry-over between levers"
    if not effects.has_carry_over:
        words = (
            "In this model earlier use does not make any lever stronger or weaker. Effects that linger, as "
            "shown above, simply add up."
        )
        return Section("carry-over", heading, [Text(words)])
    pairs, names = effects.carry_over, effects.names
    sizes = np.abs([[curve.total.estimate for curve in row] for row in pairs])
    levers = sorted(np.argsort(-(sizes + sizes.T).sum(axis=0), kind="stable")[:_MOST_PAIRED_LEVERS])
    largest, use = float(sizes.max()), count(effects.response.lags, effects.noun)
    table = HtmlTable(
        f"Change in today's effect on {effects.reward} after {use} of use"
        + (f", for the {len(levers)} levers with the most" if len(levers) < len(names) else ""),
        ["today", *(f"after {names[then]}" for then in levers)],
        [[Cell(names[now]), *(_shaded(pairs[now][then], largest) for then in levers)] for now in levers],
    )
    key = "A lever's use is one more unit of it."
    if effects.uncertainty is not None:
        key = (
            "A lever's use is on instead of off, or its high level instead of its low one. Numbers without "
            "colour cannot be told from zero, and about one cell in ten may be coloured by chance."
        )
    strongest = _pair_in_words(effects, *effects.strongest_pairs(1)[0])
    return Section(
        "carry-over",
        heading,
        [
            Text(
                "Using a lever can change how well it, or another, works later. A negative number (orange) "
                "is wear: earlier use lowers today's effect. A positive one (blue) is build-up."
            ),
            table,
            Text(key, "aside"),
            Picture.drawn(
                partial(draw_carry_over, effects=effects),
                (WIDE, 2.4),
                alt=f"The strongest carry-over against the rounds since the earlier use. {strongest}",
                caption=f"How long the strongest carry-over lasts, after one {effects.noun} of use",
            ),
        ],
    )


def holdout_section(fit: Fit, effects: Effects, *rivals: Tile) -> Section:
    reward, noun = effects.reward, effects.noun
    blocks: list[Block] = [
        Text(
            "The last fifth of the log was held out, and predicted by a model that had not seen it. R² is "
            f"the share of the ups and downs in {reward} that it predicted: 1 is perfect, and 0 or less is "
            "no better than a flat line."
        ),
        Tiles([Tile("R² of the model", score(fit.holdout_r2), f"on held-out {noun}s"), *rivals]),
    ]
    if math.isnan(fit.holdout_r2):
        blocks.append(Text("The held-out rewards are too few or never vary, so R² cannot be worked out."))
    if fit.holdout.rounds:
        alt = f"Held-out {reward} as dots and its predictions as a line. R² is {score(fit.holdout_r2)}."
        blocks.append(
            Picture.drawn(
                partial(draw_holdout, holdout=fit.holdout, reward=reward, noun=noun), (WIDE, 2.4), alt
            )
        )
    return Section("holdout", "How well the model predicts", blocks)


def _log_section(model: Model) -> Section:
    fit, controls = model.fit, model.context.control_names
    listed = in_words(controls, most=13)
    facts = [
        f"The log has {count(fit.rows, 'row')}. "
        f"Effects are followed for {count(fit.lags, model.context.noun)}.",
        f"The effects allow for these controls: {listed}." if controls else "No controls were given.",
        *_scope(model),
        *model.notes,
    ]
    return Section("log", "About the log", [Bullets(facts)])


def _scope(model: Model) -> Iterator[str]:
    if len((layout := model.context.layout).unit_names) > 1:
        yield f"The effects above are for an average one of the {len(layout.unit_names):,} units."
    if model.link != "identity":
        yield f"Effects add up on the {model.link} scale, and are shown as they are at the log's usual level."


def _effects_table(effects: Effects) -> HtmlTable:
    rows = []
    for name, change, curve in zip(effects.names, effects.changes, effects.curves, strict=True):
        sizes = (curve.estimates[0], curve.estimates[1:].sum(), curve.total.estimate)
        numbers = [*(known(size, curve.margin, signed=True) for size in sizes), span(curve.total)]
        shown = ["unknown"] * 4 if change.words == UNMOVED else numbers
        rows.append([f"{name}: {change.words}", *shown])
    header = ["lever", f"same {effects.noun}", f"later {effects.noun}s", "in all", "likely range"]
    width = len(header) - (effects.uncertainty is None)
    return HtmlTable.plain(f"Change in {effects.reward}", header[:width], [row[:width] for row in rows])


def _shaded(curve: Curve, largest: float) -> Cell:
    total = curve.total.estimate
    shade = int(math.copysign(math.ceil(3 * abs(total / largest)), total)) if curve.clear else 0
    return Cell(estimate(curve.total, signed=True), shade, faint=not curve.clear)


def _effect_in_words(effects: Effects, lever: int) -> str:
    curve = effects.curves[lever]
    now, later = (
        known(size, curve.margin, signed=True) for size in (curve.estimates[0], curve.estimates[1:].sum())
    )
    likely = "" if effects.uncertainty is None else f" The change is likely {span(curve.total)}."
    return (
        f"{effects.names[lever]} ({effects.changes[lever].words}, for one {effects.noun}) "
        f"{'lowers' if curve.total.estimate < 0 else 'raises'} {effects.reward} by "
        f"{known(abs(curve.total.estimate), curve.margin)} in all: {now} at once and {later} later."
    ) + likely


def _pair_in_words(effects: Effects, now: int, then: int) -> str:
    total, names = effects.carry_over[now][then].total.estimate, effects.names
    target = "its own effect" if now == then else f"the effect of {names[now]}"
    return (
        f"Steady use of {names[then]} {'lowers' if total < 0 else 'raises'} {target} on {effects.reward} by "
        f"{amount(abs(total))} a {effects.noun}."
    )


def modifier_section(model: Model, effects: Effects) -> Section:
    predictor, layout, blocks = model.fit.predictor.average_unit(), model.context.layout, list[Block]()
    levers = [own for own in effects.strongest_levers(_MOST_LEVERS) if effects.changes[own].words != UNMOVED]
    if predictor.modifiers:
        rows = [
            [
                Cell(words),
                *(_effect(predictor, effects.usual, effects.changes[own], controls) for own in levers),
            ]
            for words, controls in _settings(predictor, layout)
        ]
        header = ["when", *(f"{effects.names[own]}: {effects.changes[own].words}" for own in levers)]
        caption = f"Change in {effects.reward} in the same {effects.noun}, with its {LEVEL:.0%} interval"
        blocks.append(HtmlTable(caption, header, rows[:_MOST_SETTINGS]))
    return Section("effect-by", "How the effects differ", blocks)


def _settings(predictor: RewardModel, layout: Layout) -> Iterator[tuple[str, Floats]]:
    """Each word of a modifier, or a low and a high number, with the other controls at their means."""
    coding = predictor.coding
    means, spreads = coding.centres[coding.levers :], coding.scales[coding.levers :]
    for name, labels, places in zip(layout.controls, layout.labels, layout.spans, strict=False):
        if not places or places[0] not in predictor.modifiers:
            continue
        mean, spread = means[places[0]], spreads[places[0]]
        is_switch = np.isclose(spread**2, mean * (1 - mean))
        numbers = (0, 1) if is_switch else (mean - spread, mean + spread)
        values = np.array(numbers)[:, None] if labels is None else np.eye(len(labels))[:, 1:]
        for words, value in zip(labels or map(amount, numbers), values, strict=True):
            controls = means.copy()
            controls[places] = value
            yield f"{name} is {words}", controls


def _effect(predictor: RewardModel, usual: Floats, change: Intervention, controls: Floats) -> Cell:
    """For an average unit after usual rounds, with the delta method's interval."""
    after, before = (
        predictor.total(np.vstack([np.tile(usual, (predictor.memory, 1)), action]), controls)
        for action in (change.after, change.before)
    )
    interval = (after - before).interval(LEVEL)
    return Cell(estimate(interval, signed=True), remark=f"({span(interval)})")
