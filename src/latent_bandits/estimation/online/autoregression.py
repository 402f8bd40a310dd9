"""Following a run in which only the past rewards carry over, or nothing does.

No action then has to be planned ahead, so each round can have a draw of its own.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from latent_bandits.base.arrays import Floats
from latent_bandits.estimation.coding import Coding
from latent_bandits.estimation.moments import Moments
from latent_bandits.estimation.online.draws import Draw, Forecaster, Rounds, State, response_from
from latent_bandits.estimation.priors.posterior import Posterior
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.links import IDENTITY, LOGARITHM, LOGIT, Link
from latent_bandits.model.response import Response

# The prior's deviation of the weight on the last reward, and the factor by which it falls with each lag.
_FIRST_WEIGHT, _FADING = 0.4, 0.8
_PASSES, _SLIGHTER = 3, (1 / 10, 1 / 100)
# Under a link a lever is expected to move the odds or the rate by a factor of about e.
_LINKED_VARIANCE, _MOST_STEPS = 2.5, 20


class Autoregression:
    """Each lever adds a constant, and a weighted sum of the last `lags` rewards."""

    def __init__(self, action_set: ActionSet, lags: int) -> None:
        self.state: State = {}
        coding, self._lags = Coding.of_action_set(action_set), lags
        self._coding = replace(coding, centres=action_set.mean, scales=2 * coding.scales)

    def draw(self, rounds: Rounds, generator: np.random.Generator) -> Draw:
        draw = self._about(None, rounds, generator)
        if self._lags:
            return max(draw, self._about(0.0, rounds, generator), key=lambda own: own.log_evidence)
        # Its rivals fit the size of the levers' effects, so it would lose to them wherever those are slight.
        slighter = (self._about(None, rounds, generator, share) for share in _SLIGHTER)
        draw = replace(draw, log_evidence=max(own.log_evidence for own in (draw, *slighter)))
        if (link := _link_of(rounds.known)) is IDENTITY:
            return draw
        # The best action is the same on the scale of the link, so only the doubt has to come from there.
        signals = self._coding.signals(rounds.played[~np.isnan(rounds.rewards)])
        return replace(draw, forecaster=Forecaster(self._coding, 0.0, 0, _under(link, signals, rounds.known)))

    def _about(
        self, rest: float | None, rounds: Rounds, generator: np.random.Generator, share: float = 1.0
    ) -> Draw:
        """If the rewards grew from `rest` as the run began, or else were in the midst of things."""
        lags, known, mean = self._lags, ~np.isnan(rounds.rewards), float(rounds.known.mean())
        centre, earlier = (mean, np.nan) if rest is None else (rest, 0.0)
        rewards, signals = rounds.rewards - centre, self._coding.signals(rounds.played[known])
        pasts = sliding_window_view(np.append(np.full(lags, earlier), rewards), lags + 1)[known, ::-1].copy()
        pasts[:, 0], unknown = 1, np.isnan(pasts)
        pasts[unknown] = mean - centre
        rows = (signals[:, :, None] * pasts[:, None]).reshape(len(signals), -1)
        rows = np.column_stack([rows, rounds.known - mean])
        spread = float(rounds.known.var()) or 1.0
        by_lag = np.append(share * spread, (_FIRST_WEIGHT * _FADING ** np.arange(lags)) ** 2)
        variances = np.tile(by_lag, signals.shape[1])
        variances[-lags - 1] = np.inf
        # A round whose past is not all known counts less, by the variance that the unknown rewards add.
        partial, squares, noise = unknown.any(axis=1), by_lag, spread / 2
        whole = Moments.of_rows(rows[~partial])
        for _ in range(_PASSES):
            weights = 1 / (1 + unknown[partial] @ squares * spread / noise)
            moments = whole + Moments.of_rows(rows[partial] * np.sqrt(weights)[:, None])
            posterior = Posterior(moments, variances / noise)
            noise = max(posterior.noise_variance, 1e-12 * spread)
            squares = np.mean((signals[-100:] @ posterior.mean.reshape(-1, lags + 1)) ** 2, axis=0)
        forecaster, usual = Forecaster(self._coding, centre, lags, posterior, mean), pasts.mean(axis=0)
        drawn = posterior.draw(generator)

        def response(coefficients: Floats) -> Response:
            """What each lever adds after usual rewards."""
            static = np.zeros(self._coding.matrix.shape)
            static[-1] = coefficients.reshape(-1, lags + 1) @ usual
            return response_from(self._coding, static, mean)

        return Draw(
            response(drawn),
            posterior.mean,
            drawn,
            noise,
            posterior.log_evidence + float(np.log(weights).sum()) / 2,
            lambda cycle: np.outer(self._coding.signals(cycle).mean(axis=0), usual).ravel(),
            posterior.errors,
            lambda: response(posterior.mean),
            forecaster=forecaster,
        )


def _link_of(rewards: Floats) -> Link:
    """That of clicks or of counts, if the rewards are such."""
    counted = rewards.min() >= 0 and not np.mod(rewards, 1).any()
    return next((link for link in (LOGIT, LOGARITHM) if counted and link.admits(rewards)), IDENTITY)


def _under(link: Link, signals: Floats, rewards: Floats) -> Posterior:
    """Laplace's approximation for the levers' effects on the scale of the link, by Fisher scoring."""
    variances, dispersion = np.append(np.full(signals.shape[1] - 1, _LINKED_VARIANCE), np.inf), 1.0
    predictor = link.predictor(np.full(len(rewards), rewards.mean()))
    for _ in range(_MOST_STEPS):
        slopes = link.slope(predictor)
        rows = np.column_stack([signals, predictor + (rewards - link.mean(predictor)) / slopes])
        posterior = Posterior(Moments.of_rows(rows * np.sqrt(slopes)[:, None]), variances / dispersion)
        step, dispersion = signals @ posterior.mean - predictor, posterior.noise_variance
        predictor = predictor + step.clip(-1, 1)
        if np.abs(step).max() < 0.01:
            break
    return posterior
