"""Learning a response from a log."""

from collections.abc import Iterable
from dataclasses import replace

from numpy.typing import ArrayLike

from latent_bandits.base.checks import as_choice, as_count
from latent_bandits.base.errors import InputError
from latent_bandits.base.frames import lever_names
from latent_bandits.estimation.estimator import Estimator
from latent_bandits.estimation.noise.moving_baseline import MovingBaseline
from latent_bandits.estimation.priors.averaged import Averaged
from latent_bandits.estimation.priors.flat import CrossValidated
from latent_bandits.estimation.priors.protocol import Belief
from latent_bandits.estimation.result import Fit
from latent_bandits.model.links import IDENTITY, LINKS
from latent_bandits.model.log import Log
from latent_bandits.model.terms.lag_design import CARRY_OVER, CONSTANT, as_terms

METHODS: dict[str, Estimator[Belief]] = {
    "bayes": Estimator(Averaged(), noise=MovingBaseline(), adaptive=True),
    "least-squares": Estimator(CrossValidated()),
    "paper": Estimator(CrossValidated(), terms=frozenset({CARRY_OVER}), skipped=1),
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
    link: str = "identity",
) -> Fit:
    """Learn the response from actions and rewards alone.

    `holdout_r2` comes from a fit that has not seen the last 20% of the rounds. The response is then fitted on
    all of them.

    >>> import numpy as np, latent_bandits as lb
    >>> system = lb.System.paper()
    >>> actions = lb.ActionSet.cube(2).sample(500, np.random.default_rng(0))
    >>> fit(actions, system.rewards(actions)).response.markov[0].round(3).tolist()[1]
    [0.15, 1.12]

    Args:
        actions: Shape (rounds, p), in any units. A data frame's columns name the levers.
        rewards: Shape (rounds,). NaN is a missing reward, whose action still carries over.
        lags: How many rounds an effect lasts. By default it is chosen, and a slow system is fitted as a
            hidden state with its whole memory.
        method: "bayes" has a prior under which effects fade smoothly, a baseline that may move, and robust
            errors. "least-squares" is the textbook regression, chosen by validation.
            "paper" is exactly the paper's estimator: carry-over
            terms alone, on rounds `lags` + 1 onwards, with the least norm if they leave it undetermined.
        terms: "all", or some of "constant", "additive", "same-round" and "carry-over". By default they
            are chosen.
        controls: Shape (rounds, q): what is adjusted for and not planned. The response is at their means.
        stretches: A label for each round. Lags never reach across a change of label.
        link: "identity" if effects add to the reward, "log" if they multiply it, "logit" if they multiply its
            odds, or "auto" to let the log choose.

    Returns:
        The response, with its intervals and its score on held-out rounds.

    Raises:
        InputError: If an argument is not valid, no lever varies, or too few rounds have a reward.
        LimitError: If the levers and lags make over 3,000 unknowns.
    """
    log = Log.of(actions, rewards, controls, stretches)
    names = list(map(str, getattr(actions, "columns", lever_names(log.actions.shape[1]))))
    return named_estimator(method, lags, terms, link, latent=True).fit(log, names)


def named_estimator(
    method: str = "bayes",
    lags: int | None = None,
    terms: str | Iterable[str] | None = None,
    link: str = "identity",
    *,
    latent: bool = False,
) -> Estimator[Belief]:
    """The estimator that a user's arguments stand for. `latent` is as in `Estimator`."""
    named = METHODS[as_choice("method", method, METHODS)]
    asked = named.terms if terms is None else as_terms(terms)
    if named.terms and asked != named.terms:
        raise InputError("method='paper' fits carry-over terms alone. For other terms use 'least-squares'.")
    chosen = LINKS.get(as_choice("link", link, ["auto", *LINKS]))
    if chosen not in (None, IDENTITY) and asked and CONSTANT not in asked:
        remedy = "another method" if named.terms else "terms that include it"
        raise InputError(f"The {link} link needs the constant term. Use link='identity', or {remedy}.")
    lags = None if lags is None else as_count("lags", lags, 1)
    return replace(
        named, lags=lags, terms=asked, link=chosen, method=method, latent=latent and named.adaptive
    )
