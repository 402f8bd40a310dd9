"""The design matrix of the regression, for those who fit it in their own way."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.checks import as_array, as_count
from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.model.lags import last_rounds
from latent_bandits.model.response import as_history
from latent_bandits.model.terms.lag_design import ADDITIVE, CARRY_OVER, CONSTANT, SAME_ROUND, as_terms

MAX_ENTRIES = 2**28


def lag_features(
    actions: ArrayLike, lags: int, *, terms: str | Iterable[str] = "all", history: ArrayLike | None = None
) -> Floats:
    """The matrix whose product with a `Response`'s coefficients is each round's expected reward.

    The groups of columns come in this order, whatever the order of `terms`:

    | Group | Columns of round t | Their coefficients |
    |---|---|---|
    | constant | 1 | `constant` |
    | additive | `u[t-k, j]`, by k from 0, then j | `additive.ravel()` |
    | same-round | `u[t, i] * u[t, j]`, by i, then j ≥ i; doubled if j > i | `same_round[triu_indices(p)]` |
    | carry-over | `u[t, i] * u[t-k, j]`, by k from 1, then i, then j | `markov.ravel()` |

    The square of a lever with two levels is a combination of the constant and that lever, so the columns
    need not be independent.

    >>> lag_features([[1], [2], [3]], lags=2, terms="carry-over").tolist()
    [[0.0, 0.0], [2.0, 0.0], [6.0, 3.0]]

    Args:
        actions: Shape (rounds, p).
        lags: L, the number of earlier rounds that a row sees.
        terms: "all", or one or more of the groups. "carry-over" alone is the paper's regression.
        history: The actions before them, oldest first. Without it they were zero, so drop the first `lags`
            rows of a log that did not start at rest.

    Returns:
        A row for each round of `actions`.

    Raises:
        InputError: An array has the wrong shape or is not finite, `lags` is not a whole number of at least 1,
            or a term is unknown.
        LimitError: The matrix would have more than 2²⁸ entries.
    """
    played, lags, groups = (
        as_array("actions", actions, ("rounds", "p")),
        as_count("lags", lags, 1),
        as_terms(terms),
    )
    rounds, levers = played.shape
    if not levers:
        raise InputError(f"actions must have a column for each lever, but has shape {played.shape}.")
    all_widths = {
        CONSTANT: 1,
        ADDITIVE: (lags + 1) * levers,
        SAME_ROUND: levers * (levers + 1) // 2,
        CARRY_OVER: lags * levers**2,
    }
    widths = {term: width for term, width in all_widths.items() if term in groups}
    columns = sum(widths.values())
    if max(rounds, 1) * columns > MAX_ENTRIES:
        raise LimitError(
            f"The matrix holds at most {MAX_ENTRIES:,} entries, but {rounds:,} rounds have {columns:,} "
            "columns each. Use fewer lags, or take the rounds in parts and pass the earlier ones as history."
        )
    reach = lags if groups & {ADDITIVE, CARRY_OVER} else 0
    padded = np.concatenate([last_rounds(as_history(history, levers), reach), played])
    # At [t, k], the action of round t - k.
    lagged = padded[reach + np.arange(rounds)[:, None] - np.arange(reach + 1)]
    return np.hstack([_products(term, lagged).reshape(rounds, width) for term, width in widths.items()])


def _products(term: str, lagged: Floats) -> Floats:
    now = lagged[:, 0]
    if term == CONSTANT:
        return np.ones(len(now))
    if term == ADDITIVE:
        return lagged
    if term == SAME_ROUND:
        i, j = np.triu_indices(now.shape[1])
        return now[:, i] * now[:, j] * np.where(i == j, 1.0, 2.0)
    return now[:, None, :, None] * lagged[:, 1:, None, :]
