"""Whatever was released keeps working. Additions pass; `tests/surface.py` says how a release is stored."""

import json
from pathlib import Path

import pytest

from tests import surface

RELEASES = sorted((Path(__file__).parent / "stored").glob("surface-*.json"))
# The lists are made by inspection, so they also hold a few names that no release's manual showed.
NEVER_SHOWN = {f"lb.ThompsonSampling.start().{name}" for name in ("between_blocks", "outlook")}
# Nor did one show how to build a fit by hand, whose parts are private. Its attributes are still checked.
NEVER_SHOWN.add("lb.Fit")


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return surface.describe(tmp_path_factory.mktemp("surface"))


def test_nothing_that_was_released_is_broken(current):
    assert RELEASES
    for path in RELEASES:
        released = json.loads(path.read_text(encoding="utf-8"))
        found = list(
            surface.breaks({name: released[name] for name in released.keys() - NEVER_SHOWN}, current)
        )
        assert not found, "\n".join([f"Since {path.name}:", *found])


def test_every_command_with_json_output_is_run(current):
    commands = [name for name, entry in current.items() if "--json" in entry.get("arguments", ())]
    calls = [f"latent-bandits {call}" for call in surface.JSON_CALLS]
    assert [name for name in commands if not any(call.startswith(f"{name} ") for call in calls)] == []


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (lambda a, b=1, *, c=2: None, None),
        (lambda a, b=1, *, new=0, c=2: None, None),
        (lambda a, b=1, new=0, *, c=2, **more: None, None),
        (lambda a=0, b=1, c=2: None, None),
        (lambda a, b=1: None, "c is gone"),
        (lambda a, renamed=1, *, c=2: None, "b is gone"),
        (lambda a, new=0, b=1, *, c=2: None, "the position of b changed from 1 to 2"),
        (lambda a, b=1, *, c=3: None, "the default of c changed from 2 to 3"),
        (lambda a, b, *, c=2: None, "the default of b changed from 1 to none"),
        (lambda a, *, b=1, c=2: None, "b changed from positional or keyword to keyword-only"),
        (lambda a, b=1, *, c=2, new: None, "new is new and has no default"),
    ],
)
def test_only_additions_to_a_signature_pass(changed, complaint):
    old, new = (
        {"f": {"kind": "function", "arguments": surface.arguments_of(function)}}
        for function in (lambda a, b=1, *, c=2: None, changed)
    )
    assert next(surface.breaks(old, new), None) == (complaint and f"f: {complaint}")


def test_only_additions_to_names_and_keys_pass():
    old = {"x": {"kind": "attribute"}, "run": {"kind": "output", "keys": [".a"]}}
    more = old | {"y": {"kind": "attribute"}, "run": {"kind": "output", "keys": [".a", ".b"]}}
    assert list(surface.breaks(old, more)) == []
    assert list(surface.breaks(more, old)) == ["run lost .b", "y is gone"]
    assert list(surface.breaks(old, old | {"x": {"kind": "method"}})) == [
        "x changed from attribute to method"
    ]
