import pytest

from latent_bandits.rules import spanning
from latent_bandits.rules.kinds import RULE_KINDS
from latent_bandits.rules.spanning import Rule


@pytest.mark.parametrize("kind", RULE_KINDS)
def test_what_other_code_may_ask_of_each_kind(kind):
    numbers = tuple({"amount": 3, "rounds": 7}[name] for name in RULE_KINDS[kind].numbers)
    rules = [Rule(kind=kind, lever=1 if RULE_KINDS[kind].by_lever else None, numbers=numbers)]
    assert (
        spanning.shared_budget(rules) is not None,
        spanning.longest_span(rules),
        spanning.clearing_rest(rules),
        list(spanning.step_rules(rules)),
        spanning.levers_held_on(rules),
    ) == {
        "total_budget": (True, 0, 0, [], []),
        "unit_budget": (False, 0, 0, [], []),
        "totals": (False, 0, 0, [], []),
        "per_window": (False, 7, 7, [], []),
        "min_gap": (False, 7, 7, [], []),
        "min_run": (False, 7, 0, [], [1]),
        "max_run": (False, 7, 1, [], []),
        "max_step": (False, 0, 0, [1], [1]),
    }[kind]


def test_a_later_rule_overrides_only_its_own_kind_and_lever():
    first, other = (Rule(kind="per_window", lever=lever, numbers=(3, 7)) for lever in (0, 1))
    kept = spanning.overridden([first, other, first.with_amount(5)])
    assert [rule.numbers for rule in kept] == [(5, 7), (3, 7)]
