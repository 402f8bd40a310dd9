"""Learning a response from a log."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.frames import lever_names
from latent_bandits.estimation.design import (
    CARRY_OVER,
    as_terms,
)
from latent_bandits.estimation.estimator import Estimator
from latent_bandits.estimation.priors.decaying import Decaying
from latent_bandits.estimation.priors.flat import CrossValidated
from latent_bandits.estimation.priors.protocol import Belief, Prior
from latent_bandits.estimation.result import Fit
from latent_bandits.model.log import Log

METHODS: dict[str, Prior[Belief]] = {
    "bayes": Decaying(),
    "least-squares": CrossValidated(),
    "paper": CrossValidated(),
}


def fit(
    actions: ArrayLike,
    rewards: ArrayLike,
    *,
    lags: int | None = None,
    method: str = "bayes",
    terms: str | Iterable[str] | None = None,
    controls: ArrayLike | None = None,
    stretches: ArrayLike | None = None,
) -> Fit:
    """Learn the response from actions and rewards alone.

    What came before the first round is unknown, so the first `lags` rounds give no equation. The last 20%
    of the rounds choose nothing and give `holdout_r2`; the response is then fitted on all rounds.

    >>> import latent_bandits as lb
    >>> system = lb.System.paper()
    >>> actions = lb.ActionSet.cube(2).sample(500, np.random.default_rng(0))
    >>> fit(actions, system.rewards(actions)).response.markov[0].round(3).tolist()[1]
    [0.15, 1.12]

    Args:
        actions: Shape (rounds, p), in any units. A data frame's columns name the levers.
        rewards: Shape (rounds,). NaN is a missing reward, whose action still carries over.
        lags: How many rounds an effect lasts. By default it is chosen.
        method: "bayes" has a prior that decays with the lag, and chooses by marginal likelihood.
            "least-squares" chooses by validation. "paper" is exactly the paper's estimator: carry-over
            terms alone, on rounds `lags` + 1 onwards, with the least norm if they leave it undetermined.
        terms: "all", or some of "constant", "additive", "same-round" and "carry-over". By default they
            are chosen.
        controls: Shape (rounds, q): what is adjusted for and not planned. The response is at their means.
        stretches: A label for each round. Lags never reach across a change of label.
    """
    log = Log.of(actions, rewards, controls, stretches)
    names = list(map(str, getattr(actions, "columns", lever_names(log.actions.shape[1]))))
    return named_estimator(method, lags, terms).fit(log, names)


def named_estimator(
    method: str = "bayes", lags: int | None = None, terms: str | Iterable[str] | None = None
) -> Estimator[Belief]:
    """The estimator that a user's arguments stand for."""
    paper = as_choice("method", method, METHODS) == "paper"
    asked = None if terms is None else as_terms(terms)
    if paper and asked not in (None, {CARRY_OVER}):
        raise InputError("method='paper' fits carry-over terms alone. For other terms use 'least-squares'.")
    return Estimator(
        METHODS[method],
        lags=None if lags is None else as_count("lags", lags, 1),
        terms=frozenset({CARRY_OVER}) if paper else asked,
        method=method,
        skipped=int(paper),
    )
