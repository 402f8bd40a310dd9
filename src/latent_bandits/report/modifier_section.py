"""The section that shows how the levers' effects differ with the controls of `effect_by`."""

from collections.abc import Iterator

import numpy as np

from latent_bandits.advice.model import Model
from latent_bandits.base.arrays import Floats
from latent_bandits.base.formatting import amount, estimate, span
from latent_bandits.base.intervals import half_width
from latent_bandits.estimation.predictor import Predictor
from latent_bandits.report.effects import LEVEL, UNMOVED, Change, Effects
from latent_bandits.report.html_elements import Block, Cell, Section, Table
from latent_bandits.tables.logbook import Layout

_MOST_LEVERS, _MOST_SETTINGS = 6, 31


def modifier_section(model: Model, effects: Effects) -> Section:
    predictor, layout, blocks = model.fit.predictor, model.context.layout, list[Block]()
    levers = [own for own in effects.strongest_levers(_MOST_LEVERS) if effects.changes[own].words != UNMOVED]
    if predictor is not None and layout is not None and predictor.design.modifiers:
        rows = [
            [
                Cell(words),
                *(_effect(predictor, effects.usual, effects.changes[own], controls) for own in levers),
            ]
            for words, controls in _settings(predictor, layout)
        ]
        header = ["when", *(f"{effects.names[own]}: {effects.changes[own].words}" for own in levers)]
        caption = f"Change in {effects.reward} in the same {effects.noun}, with its {LEVEL:.0%} interval"
        blocks.append(Table(caption, header, rows[:_MOST_SETTINGS]))
    return Section("effect-by", "How the effects differ", blocks)


def _settings(predictor: Predictor, layout: Layout) -> Iterator[tuple[str, Floats]]:
    """Each word of a modifier, or a low and a high number, with the other controls at their means."""
    coding = predictor.coding
    means, spreads = coding.centres[coding.levers :], coding.scales[coding.levers :]
    for name, labels, places in zip(layout.controls, layout.labels, layout.spans, strict=False):
        if not places or places[0] not in predictor.design.modifiers:
            continue
        mean, spread = means[places[0]], spreads[places[0]]
        is_switch = np.isclose(spread**2, mean * (1 - mean))
        numbers = (0, 1) if is_switch else (mean - spread, mean + spread)
        values = np.array(numbers)[:, None] if labels is None else np.eye(len(labels))[:, 1:]
        for words, value in zip(labels or map(amount, numbers), values, strict=True):
            controls = means.copy()
            controls[places] = value
            yield f"{name} is {words}", controls


def _effect(predictor: Predictor, usual: Floats, change: Change, controls: Floats) -> Cell:
    """For an average unit after usual rounds, with the delta method's interval."""
    design, coding, link = predictor.design, predictor.coding, predictor.link
    actions = np.vstack([np.tile(usual, (design.lags, 1)), change.before] * 2)
    actions[-1] = change.after
    signals = coding.signals(actions, np.tile(controls, (len(actions), 1)))
    signals = np.pad(signals, [(0, 0), (0, design.seasons)])
    rows = design.rows(signals, np.array([design.lags, len(actions) - 1]))
    predictors = rows @ predictor.coefficients + coding.reward_centre
    effect = float(np.diff(link.mean(predictors))[0])
    margin = half_width(LEVEL) * float(
        np.linalg.norm(np.array([-1, 1]) * link.slope(predictors) @ rows @ predictor.factor)
    )
    interval = (effect, effect - margin, effect + margin)
    return Cell(estimate(interval, signed=True), remark=f"({span(interval)})")
