"""Each rule in plain loops, beside the object that states it, and a literal objective with a curve."""

import itertools

import numpy as np

import latent_bandits as lb

KINDS = ("total", "window", "fixed", "min_gap", "min_run", "max_run", "max_step")
_SLACK = 1e-9


def every_plan(action_set, horizon):
    choices = np.array(list(itertools.product(range(action_set.size), repeat=horizon)), dtype=int)
    return action_set.vectors[choices]


def runs(on):
    """The first round and the round after the last of each run."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], on, [0]])))
    return list(zip(edges[::2], edges[1::2], strict=True))


def random_rule(rng, kind, action_set, horizon, history):
    """A constraint, and a function that says whether one plan keeps it."""
    levers, known = action_set.levers, len(history)
    lever, rounds = int(rng.integers(levers)), int(rng.integers(1, 5))
    off, sample = float(action_set.bounds[0][lever]), action_set.sample(horizon, rng)
    weights = rng.integers(-1, 4, levers) * (1.0 if rng.random() < 0.7 else rng.random(levers))

    def on(plan):
        return np.concatenate([history, plan])[:, lever] > off

    def ends(usual):
        low, high = usual - rng.integers(2), usual + rng.integers(2)
        return [(-np.inf, high), (-np.inf, high), (low, np.inf), (low, high)][rng.integers(4)]

    def limits(low, high):
        return {name: end for name, end in (("at_least", low), ("at_most", high)) if np.isfinite(end)}

    if kind == "total":
        low, high = ends((sample @ weights).sum())
        return lb.Total(
            weights, **limits(low, high)
        ), lambda plan: low - _SLACK <= (plan @ weights).sum() <= high + _SLACK
    if kind == "window":
        low, high = ends((action_set.sample(rounds, rng) @ weights).sum())

        def keeps_window(plan):
            amounts = np.concatenate([history, plan]) @ weights
            sums = {t: amounts[max(t - rounds + 1, 0) : t + 1].sum() for t in range(known, len(amounts))}
            return all(
                own <= high + _SLACK and (own >= low - _SLACK or t < rounds - 1) for t, own in sums.items()
            )

        return lb.Window(weights, rounds, **limits(low, high)), keeps_window
    if kind == "fixed":
        decided = rng.random(sample.shape) < 0.25
        return lb.Fixed(np.where(decided, sample, np.nan)), lambda plan: (plan == sample)[decided].all()
    if kind == "min_gap" and rng.random() < 0.5:
        return lb.MinGap(lever, rounds, off=off), lambda plan: all(
            b - a >= rounds for a, b in itertools.pairwise(np.flatnonzero(on(plan))) if b >= known
        )
    if kind == "min_gap":
        return lb.MinGap(lever, rounds, off=off, between_runs=True), lambda plan: all(
            b - a + 1 >= rounds for (_, a), (b, _) in itertools.pairwise(runs(on(plan))) if b >= known
        )
    if kind == "min_run":
        open_ended = bool(rng.random() < 0.3)
        last = known + horizon - (open_ended or horizon < rounds)
        return lb.MinRun(lever, rounds, off=off, open_ended=open_ended), lambda plan: all(
            stop - first >= rounds for first, stop in runs(on(plan)) if known <= stop <= last
        )
    if kind == "max_run":
        return lb.MaxRun(lever, rounds, off=off), lambda plan: all(
            stop - first <= rounds for first, stop in runs(on(plan)) if stop > known
        )
    size = float(rng.choice([0, 1, 1, 1.5]))
    return lb.MaxStep(lever, size), lambda plan: (
        np.abs(np.diff(np.concatenate([history[-1:], plan])[:, lever])) <= size + _SLACK
    ).all()


def random_rules(rng, action_set, horizon, history):
    """Up to three constraints, every plan, and which plans keep each constraint."""
    pairs = [
        random_rule(rng, kind, action_set, horizon, history) for kind in rng.choice(KINDS, rng.integers(1, 4))
    ]
    plans = every_plan(action_set, horizon)
    return [rule for rule, _ in pairs], plans, np.array([list(map(keeps, plans)) for _, keeps in pairs])


def literal_objective(objective, saturation, plans):
    """The definition of an `Objective`, for many plans at once."""
    lags, (count, horizon, levers) = objective.lags, plans.shape
    actions = np.concatenate([plans, np.broadcast_to(objective.after[0], (count, lags, levers))], axis=1)
    acting = np.concatenate(
        [np.broadcast_to(objective.history, (count, lags, levers)), saturation(actions)], axis=1
    )
    curve = {"identity": lambda x: x, "log": np.exp, "logit": lambda x: 1 / (1 + np.exp(-x))}[objective.curve]
    total = np.full(count, objective.constant)
    for t in range(horizon + lags):
        now = acting[:, lags + t]
        predictor = (
            objective.offsets[t] + now @ objective.linear[t] + (now @ objective.same_round * now).sum(1)
        )
        for k in range(1, lags + 1):
            weights = objective.additive[k - 1] + now @ objective.markov[k - 1]
            predictor += (weights * acting[:, lags + t - k]).sum(axis=1)
        for own in objective.saturations:
            level = sum(
                w * (acting[:, lags + t - k, own.lever] - own.zero) for k, w in enumerate(own.weights)
            ).clip(0)
            predictor += own.size * level**own.steepness / (level**own.steepness + own.half**own.steepness)
        total += (
            objective.shares[t] * (objective.margin + actions[:, t] @ objective.margins) * curve(predictor)
        )
        if t < horizon:
            total += now @ objective.direct[t] - actions[:, t] @ objective.prices[t]
    return total


def promotion_plan(case, **options):
    """The plan for a case of `rules.json`."""
    response = lb.Response(case["markov"], additive=case["additive"], same_round=case["same_round"])
    axes, blackouts = np.eye(response.levers), np.full((case["horizon"], response.levers), np.nan)
    blackouts[case["blackout"]] = 0
    rules = [
        lb.Total(case["costs"], at_most=case["total_budget"]),
        lb.Window(axes[0], 3, at_most=1),
        lb.Window(axes[1], 7, at_most=2),
        lb.Fixed(blackouts),
    ]
    switches = lb.ActionSet.product([[0, 1]] * response.levers)
    return lb.plan(
        response, case["horizon"], action_set=switches, linear=case["linear"], constraints=rules, **options
    )
