import dataclasses
import functools
import inspect
import re
import subprocess
import sys

import pytest

import latent_bandits as lb
from tests import surface


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, latent_bandits.cli as cli\n"
        "try: cli.main(['--help'])\n"
        "except SystemExit: print(sorted({'numba', 'matplotlib', 'pandas', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"


def section(docstring, title):
    """The indented text under a Google-style heading."""
    found = re.search(rf"^{title}:\n((?:    .*\n|\n)+)", docstring + "\n", re.M)
    return found[1].strip("\n") if found else ""


def entries(docstring, title):
    return set(re.findall(r"^    \**(\w+): +\S", section(docstring, title), re.M))


def written_docstring(member):
    """A dataclass or a named tuple that has no docstring is given its signature as one."""
    docstring = inspect.cleandoc(member.__doc__ or "")
    return "" if inspect.isclass(member) and docstring.startswith(f"{member.__name__}(") else docstring


def faults(member):
    """What the docstring of a function, a class or a property lacks."""
    if not (docstring := written_docstring(member)):
        return ["a docstring"]
    if not callable(member) or (inspect.isclass(member) and not surface.is_constructed(member)):
        return []
    arguments = [name for name in surface.arguments_of(member) if name not in ("self", "cls")]
    documented = entries(docstring, "Args")
    lacking = [f"the removal of {name}" for name in sorted(documented - set(arguments)) if name[0] != "_"]
    if inspect.isclass(member):
        documented |= entries(written_docstring(member.__init__), "Args")
        documented = documented.union(
            *(entries(inspect.cleandoc(kind.__doc__ or ""), "Attributes") for kind in member.__mro__)
        )
    elif inspect.signature(member).return_annotation not in (None, "None"):
        lacking += [] if section(docstring, "Returns") or section(docstring, "Yields") else ["Returns"]
    return [name for name in arguments if name not in documented] + lacking


def methods_and_properties(prefix, kind):
    for name, member in surface.own_members(kind).items():
        if isinstance(member, classmethod | staticmethod):
            yield f"{prefix}.{name}", member.__func__
        elif inspect.isfunction(member) or isinstance(member, property | functools.cached_property):
            yield f"{prefix}.{name}", member


def public_members():
    for name, member in [*surface.public_objects(), *surface.returned_classes().items()]:
        yield name, member
        if inspect.isclass(member):
            yield from methods_and_properties(name, member)
    # Nobody constructs an agent, and `lb.Agent` documents the methods that they all have.
    shared = tuple(f".{name}" for name in surface.own_members(lb.Agent))
    for prefix, agent in surface.agents().items():
        members = methods_and_properties(prefix, type(agent))
        yield from ((name, member) for name, member in members if not name.endswith(shared))


def test_every_public_callable_documents_its_arguments_and_result():
    lacking = [
        f"{name} needs {', '.join(found)}" for name, member in public_members() if (found := faults(member))
    ]
    assert not lacking, "\n".join(lacking)


def test_an_automatic_docstring_does_not_count():
    assert faults(dataclasses.make_dataclass("Bare", ["size"])) == ["a docstring"]


@pytest.mark.parametrize(
    ("docstring", "expected"),
    [
        ("Double `size`.", ["size", "Returns"]),
        ("Double.\n\nArgs:\n    size: A length.", ["Returns"]),
        (
            "Double.\n\nArgs:\n    old: A length.\n\nReturns:\n    size: Twice.",
            ["size", "the removal of old"],
        ),
        ("Double.\n\nArgs:\n    size: A length.\n\nReturns:\n    Twice as much.", []),
    ],
)
def test_each_argument_and_the_result_need_an_entry(docstring, expected):
    def double(size: int) -> int:
        return 2 * size

    double.__doc__ = docstring
    assert faults(double) == expected
