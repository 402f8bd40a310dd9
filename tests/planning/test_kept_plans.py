import json

import pytest

from tests.planning.kept_plans import CASES, KEPT


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_plan_is_as_it_was(name):
    kept, found = json.loads(KEPT.read_text())[name], CASES[name]()
    assert (found["planner"], found["actions"]) == (kept["planner"], kept["actions"])
    assert found["figures"][::2] == pytest.approx(kept["figures"][::2], rel=1e-5)
    # The search for a bound stops early, at a point that depends on how the processor rounds.
    assert found["figures"][1] == pytest.approx(kept["figures"][1], rel=0.03)
