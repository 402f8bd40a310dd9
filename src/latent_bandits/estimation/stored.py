"""A fit to and from its stored form."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_choice
from latent_bandits.base.documents import PackedArray
from latent_bandits.base.errors import InputError
from latent_bandits.estimation.closures import Closure
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.predictor import Levels, Predictor
from latent_bandits.estimation.result import Fit, Holdout
from latent_bandits.estimation.season import Season
from latent_bandits.estimation.uncertainty import Uncertainty
from latent_bandits.estimation.unit_effects import UnitEffects
from latent_bandits.formats.fit import (
    ClosureRecord,
    ColumnRecord,
    FitRecord,
    HoldoutRecord,
    LeverRecord,
    PredictorRecord,
    ShapedArray,
)
from latent_bandits.model.levers import Lever
from latent_bandits.model.links import LINKS
from latent_bandits.model.response import Response, to_record
from latent_bandits.model.saturation import Saturation
from latent_bandits.model.terms.lag_design import TERMS, LagDesign, as_terms


def fit_record(fit: Fit) -> FitRecord:
    design = fit.uncertainty.design
    return FitRecord(
        method=fit.method,
        terms=tuple(term for term in TERMS if term in design.terms),
        supported=fit.terms,
        rows=fit.rows,
        levers=tuple(map(LeverRecord.like, fit.levers)),
        response=to_record(fit.response),
        control_means=fit.control_means.tolist(),
        control_effects=fit.control_effects.tolist(),
        holdout=HoldoutRecord.like(fit.holdout),
        coding=fit.uncertainty.coding.tolist(),
        columns=design.columns.T.tolist(),
        error_factor=PackedArray.of(fit.uncertainty.factor),
        errors=(fit.uncertainty.factor.shape[1], (fit.predictor or fit.uncertainty).factor.shape[1]),
        predictor=None if fit.predictor is None else predictor_record(fit.predictor, fit.uncertainty.factor),
    )


def recorded_fit(record: FitRecord) -> Fit:
    response, controls = Response(**dict(record.response)), len(record.control_means)
    levers = tuple(map(Lever.like, record.levers))
    design = LagDesign(
        tuple(lever.curved for lever in levers), response.lags, as_terms(record.terms), controls
    )
    design.check_size(max(record.errors))
    factor = record.error_factor.unpacked((design.unknowns, record.errors[0]))
    return Fit(
        response=response,
        levers=levers,
        method=record.method,
        rows=record.rows,
        holdout=Holdout.like(record.holdout),
        control_means=as_array("control_means", record.control_means, (controls,)),
        control_effects=as_array("control_effects", record.control_effects, (controls,)),
        uncertainty=Uncertainty(
            design,
            as_array("coding", record.coding, (response.levers + 1,) * 2),
            factor[design.places_in(record.columns)],
        ),
        supported=as_terms(record.supported),
        predictor=None
        if record.predictor is None
        else recorded_predictor(record.predictor, design, factor, record.columns, record.errors[1]),
    )


def predictor_record(predictor: Predictor, fits_factor: Floats | None = None) -> PredictorRecord:
    """An error factor that is the same as the fit's is not stored again."""
    coding, effects = predictor.coding, predictor.unit_effects
    common, own = (
        ShapedArray.of(np.column_stack([levels.units, levels.times, levels.values]))
        for levels in (predictor.common, predictor.own)
    )
    return PredictorRecord(
        link=predictor.link.name,
        centres=coding.centres.tolist(),
        scales=coding.scales.tolist(),
        reward_centre=coding.reward_centre,
        bends=coding.saturation.bends.tolist(),
        tops=coding.saturation.tops.tolist(),
        year=coding.season.period,
        harmonics=coding.season.harmonics,
        modifiers=predictor.design.modifiers,
        columns=predictor.design.columns.T.tolist(),
        coefficients=predictor.coefficients.tolist(),
        error_factor=None
        if fits_factor is not None and np.array_equal(predictor.factor, fits_factor)
        else PackedArray.of(predictor.factor),
        common_levels=common,
        own_levels=own,
        own_basis=ShapedArray.of(effects.basis),
        own_effects=ShapedArray.of(effects.deviations),
        own_variances=ShapedArray.of(effects.variances),
        usual=ShapedArray.of(predictor.usual),
        closures=[ClosureRecord(**asdict(closure)) for closure in predictor.closures],
    )


def recorded_predictor(
    record: PredictorRecord,
    quadratic: LagDesign,
    fits_factor: Floats | None = None,
    fits_columns: Sequence[ColumnRecord] = (),
    errors: int | None = None,
) -> Predictor:
    """`quadratic` gives the levers, lags, terms and controls. Without `errors` the factor is square."""
    p, season = quadratic.levers, Season(record.year, record.harmonics)
    curved = tuple((0, lever, lever) in record.columns for lever in range(p))
    design = LagDesign(
        curved,
        quadratic.lags,
        quadratic.terms,
        quadratic.controls + season.width,
        season.width,
        record.modifiers,
    )
    places, width = design.places_in(record.columns), p + quadratic.controls
    if any(not 0 <= column < quadratic.controls for closure in record.closures for column in closure.columns):
        raise InputError("a closure must name the fit's controls.")
    usual, basis = (
        record.usual.array("usual", ("units", p)),
        record.own_basis.array("own_basis", (len(places), "m")),
    )
    by_unit = (len(usual), basis.shape[1])
    common, own = (
        Levels(rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64), rows[:, 2])
        for rows in (part.array("levels", ("steps", 3)) for part in (record.common_levels, record.own_levels))
    )
    if record.error_factor is not None:
        factor = record.error_factor.unpacked((len(places), errors or len(places)))[places]
    elif fits_factor is not None:
        factor = fits_factor[design.places_in(fits_columns)]
    else:
        raise InputError("a predictor that stands alone must have its error_factor.")
    return Predictor(
        LINKS[as_choice("link", record.link, LINKS)],
        design,
        Coding(
            as_array("centres", record.centres, (width,)),
            as_array("scales", record.scales, (width,)),
            Saturation(as_array("bends", record.bends, (p,)), as_array("tops", record.tops, (p,))),
            record.reward_centre,
            season,
        ),
        as_array("coefficients", record.coefficients, (len(places),))[places],
        factor,
        common,
        own,
        UnitEffects(
            basis[places],
            record.own_effects.array("own_effects", by_unit),
            record.own_variances.array("own_variances", by_unit),
        ),
        usual,
        tuple(Closure(closure.columns, closure.value) for closure in record.closures),
    )
