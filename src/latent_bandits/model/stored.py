"""A reward model to and from its stored form."""

from dataclasses import asdict

import numpy as np
from pydantic import ValidationError

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_choice
from latent_bandits.base.errors import InputError
from latent_bandits.formats.fit import ClosureRecord, RewardModelRecord, ShapedArray, TermRecord
from latent_bandits.model.closures import Closure
from latent_bandits.model.coding import Coding, Saturation
from latent_bandits.model.links import LINKS
from latent_bandits.model.log import MAX_LAGS
from latent_bandits.model.reward_model import Levels, RewardModel, UnitEffects
from latent_bandits.model.terms.kinds import TERM_KINDS
from latent_bandits.model.terms.term import Term, TermSum


def reward_model_record(model: RewardModel, shared_factor: Floats | None = None) -> RewardModelRecord:
    """An error factor that is the same as `shared_factor` is not stored again."""
    coding, effects = model.coding, model.unit_effects
    common, own = (
        ShapedArray.of(np.column_stack([levels.units, levels.times, levels.values]))
        for levels in (model.common, model.own)
    )
    return RewardModelRecord(
        link=model.link.name,
        centres=coding.centres.tolist(),
        scales=coding.scales.tolist(),
        reward_centre=coding.reward_centre,
        bends=coding.saturation.bends.tolist(),
        tops=coding.saturation.tops.tolist(),
        sizes=None if coding.sizes is None else ShapedArray.of(coding.sizes),
        terms=[
            TermRecord(name=term.name, settings=term.settings(), rows=list(range(span.start, span.stop)))
            for term, span in model.terms.spans
        ],
        coefficients=model.coefficients.tolist(),
        error_factor=None
        if shared_factor is not None and np.array_equal(model.factor, shared_factor)
        else ShapedArray.of(model.factor),
        common_levels=common,
        own_levels=own,
        own_basis=ShapedArray.of(effects.basis),
        own_effects=ShapedArray.of(effects.deviations),
        own_variances=ShapedArray.of(effects.variances),
        usual=ShapedArray.of(model.usual),
        closures=[ClosureRecord(**asdict(closure)) for closure in model.closures],
    )


def recorded_reward_model(record: RewardModelRecord, shared_factor: Floats | None = None) -> RewardModel:
    p, width, terms = (
        len(record.bends),
        len(record.centres),
        TermSum(tuple(map(_recorded_term, record.terms))),
    )
    rows = [row for term in record.terms for row in term.rows]
    if sorted(rows) != list(range(terms.unknowns)):
        raise InputError("the rows of its terms must list each coefficient once.")
    if any(not 0 <= column < width - p for closure in record.closures for column in closure.columns):
        raise InputError("a closure must name the fit's controls.")
    usual, basis = (
        record.usual.array("usual", ("units", p)),
        record.own_basis.array("own_basis", (len(rows), "m")),
    )
    by_unit = (len(usual), basis.shape[1])
    common, own = (
        Levels(steps[:, 0].astype(np.int64), steps[:, 1].astype(np.int64), steps[:, 2])
        for steps in (
            part.array("levels", ("steps", 3)) for part in (record.common_levels, record.own_levels)
        )
    )
    factor = (
        shared_factor
        if record.error_factor is None
        else record.error_factor.array("error_factor", ("rows", "errors"))
    )
    return RewardModel(
        LINKS[as_choice("link", record.link, LINKS)],
        terms,
        Coding(
            as_array("centres", record.centres, (width,)),
            as_array("scales", record.scales, (width,)),
            Saturation(as_array("bends", record.bends, (p,)), as_array("tops", record.tops, (p,))),
            record.reward_centre,
            None if record.sizes is None else record.sizes.array("sizes", (len(usual), p)),
        ),
        as_array("coefficients", record.coefficients, (len(rows),))[rows],
        as_array("error_factor", [] if factor is None else factor, (len(rows), "errors"))[rows],
        common,
        own,
        UnitEffects(
            basis[rows],
            record.own_effects.array("own_effects", by_unit),
            record.own_variances.array("own_variances", by_unit),
        ),
        usual,
        tuple(Closure(closure.columns, closure.value) for closure in record.closures),
    )


def _recorded_term(record: TermRecord) -> Term:
    kind = TERM_KINDS[as_choice("a term", record.name, TERM_KINDS)]
    try:
        term = kind.of_settings(record.settings)
    except ValidationError as error:
        raise InputError(
            f"the settings of the term {record.name} are wrong: {error.errors()[0]['msg']}."
        ) from None
    if term.memory > MAX_LAGS or term.unknowns != len(record.rows):
        raise InputError(f"the term {record.name} must have a row for each of its coefficients.")
    return term
