import json

import pytest

from tests.planning.kept_plans import CASES, KEPT


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_plan_is_as_it_was(name):
    kept, found = json.loads(KEPT.read_text())[name], CASES[name]()
    assert (found["planner"], found["actions"]) == (kept["planner"], kept["actions"])
    assert found["figures"] == pytest.approx(kept["figures"], rel=1e-5)
