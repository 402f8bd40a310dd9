"""One run of a policy, and its regret."""

from latent_bandits.base.seeds import Seed
from latent_bandits.model.action_sets import ActionSet
from latent_bandits.model.environment import Environment, as_environment
from latent_bandits.planning.problem import Planner
from latent_bandits.planning.result import Plan
from latent_bandits.policies.protocol import Policy
from latent_bandits.simulation.named_policies import as_benchmark
from latent_bandits.simulation.play import simulate_against
from latent_bandits.simulation.run import Run


def simulate(
    system: Environment,
    policy: Policy,
    horizon: int,
    *,
    seed: Seed = 0,
    action_set: ActionSet | None = None,
    benchmark: Plan | Planner | Policy | str = "auto",
) -> Run:
    """Run `policy` on `system` for `horizon` rounds, and measure its regret.

    >>> import latent_bandits as lb
    >>> run = simulate(lb.System.paper(), lb.ExploreThenCommit(), horizon=2000)
    >>> 0 < run.regret < 0.1 * run.benchmark.value
    True

    Args:
        system: The true system, which starts from its initial state, or any other `Environment`.
        policy: An object with a `start` method, as `Policy` describes.
        horizon: The number of rounds.
        seed: Fixes the noise and the agent's choices. Every policy meets the same noise for one seed.
        action_set: What the policy and the benchmark choose from. The default is the environment's own
            `action_set`, or else the ±1 cube.
        benchmark: The plan to measure regret against, or the planner that makes it. Its bound is tightened
            towards a gap of 0.2%, and a named planner plans each system and horizon only once. Where
            the system changes, the planner plans each stretch. An environment that names no system has only
            its own benchmark or a `Plan`, and without either the regret is NaN.
            Or a policy, such as `StateFeedback`, or the name of one. It plays the same environment with the
            same noise and seed, and regret is against its expected rewards.

    Returns:
        The actions, the rewards and the regret, with the agent as it ended.

    Raises:
        InputError: An argument is not valid, a benchmark plan does not suit the run, the agent asks for
            actions of the wrong shape or outside the action set, or the environment breaks its protocol.
        LimitError: horizon × (p + 2) is above 2²⁹, or the policy or the benchmark's planner is past a limit.
    """
    as_environment("system", system)
    return simulate_against(as_benchmark(benchmark, system), system, policy, horizon, seed, action_set)
