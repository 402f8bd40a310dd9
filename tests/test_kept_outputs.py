import json

import pytest

from tests.kept_outputs import CASES, KEPT


@pytest.mark.parametrize("name", CASES)
def test_a_seeded_result_is_as_it_was(name):
    kept = json.loads(KEPT.read_text())[name]
    assert CASES[name]() == {
        part: pytest.approx(values, rel=1e-5, abs=1e-7, nan_ok=True) for part, values in kept.items()
    }
