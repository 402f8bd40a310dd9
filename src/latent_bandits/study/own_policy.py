"""A user's own policy, of which the file holds the name alone."""

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.policies.protocol import Policy, as_policy, policy_name
from latent_bandits.study.settings import Settings


def missing_policy(settings: Settings) -> str:
    return (
        f"This study runs a policy of your own, {quoted(settings.policy)}, and its file holds no code. To "
        "issue actions, open it in Python with that policy: lb.Study(path, policy=...)."
    )


def require_policy(settings: Settings, policy: Policy | None) -> None:
    if settings.own_policy and policy is None:
        raise InputError(missing_policy(settings))


def matching_policy(settings: Settings, policy: Policy | None) -> Policy | None:
    """The object that a study which is opened with `policy` runs. One of the library's own needs none."""
    if policy is not None and (name := policy_name(as_policy(policy))) != settings.policy:
        raise InputError(
            f"This study runs the policy {quoted(settings.policy)}, but was opened with {quoted(name)}. "
            + ("Give the policy that it was created with." if settings.own_policy else "Leave policy out.")
        )
    return policy if settings.own_policy else None
