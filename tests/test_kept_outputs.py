import json

import pytest

from tests.kept_outputs import CASES, KEPT


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_result_is_as_it_was(name):
    # A gain's selection bias comes from searches in which rounding breaks ties.
    assert CASES[name]() == {
        part: pytest.approx(values, rel=5e-3 if part == "gain" else 1e-5, abs=1e-7, nan_ok=True)
        for part, values in json.loads(KEPT.read_text())[name].items()
    }
