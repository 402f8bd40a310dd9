"""What users can rely on: names, members, arguments, flags and the keys of JSON output.

Each release stores its list, and a stored list is never edited. With the released code installed:

    python -m tests.surface tests/stored/surface-N.json
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import sys
import tempfile
import typing
from pathlib import Path

import numpy as np
import typer.main

import latent_bandits as lb
from latent_bandits import cli

SPEC = """
horizons = [20, 40, 80]
seeds = 2
systems.small = {file = "system.json"}
policies.random = {}
policies.best-constant = {}
"""
FAILING_SPEC = SPEC + 'policies.failing = {class = "failing.py:Failing"}\n'
FAILING_POLICY = "class Failing:\n    def start(self, action_set, horizon=None, seed=0):\n        1 / 0\n"
WIDER_KINDS = {("keyword-only", "positional or keyword"), ("option", "repeated option")}
# In this order, since each uses the files of those before it.
JSON_CALLS = (
    "fit log.csv --actions a,b --reward y --time date --lags 1 --out model.json",
    "plan model.json --horizon 4 --out plan.csv",
    "plan model.json --horizon 4 --compare plan.csv",
    "plan system.json --horizon 4",
    "contributions model.json",
    "what-if model.json plan.csv",
    "backtest log.csv --actions a,b --reward y --time date --lags 1 --folds 1",
    "design --lift 1 --noise 1",
    "simulate system.json --horizon 10 --policy random",
    "experiment spec.toml --out results --workers 1",
    "experiment failing.toml --out failed --workers 1",
    "study init live.study --actions a,b --reward y --start 2027-01-01 --policy random",
    "study add-log live.study log.csv",
    "study ask live.study --at 2027-01-01",
    "study tell live.study --at 2027-01-01 --reward 1",
    "study withdraw live.study --at 2027-01-02",
    "study amend live.study --horizon 500",
    "study status live.study",
    "study init users.study --actions a --unit user --policy random",
    "study join users.study --units x,y",
    "study leave users.study --units x",
)


def public_objects(module=lb, prefix="lb"):
    """Each public name, with what it stands for."""
    for name in module.__all__:
        member = getattr(module, name)
        yield f"{prefix}.{name}", member
        if inspect.ismodule(member):
            yield from public_objects(importlib.import_module(member.__name__), f"{prefix}.{name}")


def returned_classes():
    """The classes that have no public name, under the call that returns them."""
    with tempfile.TemporaryDirectory() as folder:
        study = lb.Study.create(f"{folder}/live.study", actions=["a"], policy="random")
        study.ask()
        receipt, status = study.tell(0, 1.0), study.status()
        users = lb.Study.create(f"{folder}/users.study", actions=["a"], unit="user")
        membership, unit_status = users.join("x"), users.status()
    return {
        "lb.Plan.sequence": typing.get_type_hints(lb.Plan)["sequence"],
        "lb.Study.status()": type(status),
        "lb.Study.status() with units": type(unit_status),
        "lb.Study.status().lift": typing.get_args(typing.get_type_hints(type(unit_status))["lift"])[0],
        "lb.Study.join()": type(membership),
        "lb.Study.tell()": type(receipt),
        "lb.paper.reproduce()": typing.get_type_hints(lb.paper.reproduce)["return"],
        "lb.paper.tune_schedule()": typing.get_type_hints(lb.paper.tune_schedule)["return"],
    }


def agents():
    """A fresh agent of each public policy, under the call that returns it."""
    found = {}
    for name, kind in public_objects():
        if (
            inspect.isclass(kind)
            and kind is not lb.Policy
            and inspect.isfunction(getattr(kind, "start", None))
        ):
            required = [argument for argument, entry in arguments_of(kind).items() if "default" not in entry]
            if required in ([], ["system"]):
                policy = kind(**dict.fromkeys(required, _system()))
                found[f"{name}.start()"] = policy.start(lb.ActionSet.cube(2), horizon=50)
    return found


def own_members(kind):
    """The public members that this package gives a class, as they stand in its body or in a base's."""
    members = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("latent_bandits."):
            members |= {name: member for name, member in vars(base).items() if not name.startswith("_")}
    return members


def describe(folder):
    """The whole surface, as a flat mapping. Files are written into `folder`."""
    with contextlib.chdir(folder):
        _write_inputs()
        surface = dict(_commands(typer.main.get_command(cli.app), "latent-bandits"))
        for call in JSON_CALLS:
            surface[f"latent-bandits {call} --json"] = {
                "kind": "output",
                "keys": sorted(set(_keys(_run(call)))),
            }
        instances = _instances()
    for name, member in public_objects():
        surface[name] = _entry(member)
        if inspect.isclass(member):
            surface |= _members(name, member, instances.get(member))
    for name, kind in returned_classes().items():
        surface |= _members(name, kind, None)
    for name, agent in agents().items():
        surface |= _members(name, type(agent), agent)
    return surface


def breaks(released, current):
    """A sentence for each way in which `current` would break a user of `released`."""
    for name, old in released.items():
        if (new := current.get(name)) is None:
            yield f"{name} is gone"
        elif new["kind"] != old["kind"]:
            yield f"{name} changed from {old['kind']} to {new['kind']}"
        else:
            for part in ("keys", "bases"):
                yield from (f"{name} lost {key}" for key in old.get(part, ()) if key not in new.get(part, ()))
            if "arguments" in old:
                changes = _argument_breaks(old["arguments"], new.get("arguments", {}))
                yield from (f"{name}: {change}" for change in changes)


def _argument_breaks(released, current):
    for name, old in released.items():
        if (new := current.get(name)) is None:
            yield f"{name} is gone"
            continue
        if new["kind"] != old["kind"] and (old["kind"], new["kind"]) not in WIDER_KINDS:
            yield f"{name} changed from {old['kind']} to {new['kind']}"
        for part in ("position", "default"):
            if part in old and new.get(part) != old[part]:
                yield f"the {part} of {name} changed from {old[part]} to {new.get(part, 'none')}"
    for name, new in current.items():
        if name not in released and "default" not in new and not new["kind"].startswith("variadic"):
            yield f"{name} is new and has no default"


def arguments_of(function, skip=0):
    """Only an argument that can be passed by position has one."""
    arguments = {}
    for position, parameter in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        if not parameter.name.startswith("_"):
            entry = arguments[parameter.name] = {"kind": parameter.kind.description}
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
                entry["position"] = position
            if parameter.default is not parameter.empty:
                entry["default"] = repr(parameter.default)
    return arguments


def is_constructed(kind):
    """Whether calling the class takes arguments of this package's choosing."""
    return not (inspect.isabstract(kind) or typing.Protocol in kind.__bases__ or issubclass(kind, Exception))


def _entry(member):
    if inspect.ismodule(member):
        return {"kind": "module"}
    if not inspect.isclass(member):
        return {"kind": "function", "arguments": arguments_of(member)}
    if issubclass(member, Exception):
        return {"kind": "class", "bases": [base.__name__ for base in member.__mro__[1:-2]]}
    return {"kind": "class"} | ({"arguments": arguments_of(member)} if is_constructed(member) else {})


def _members(prefix, kind, instance):
    """Fields, properties and plain attributes are all alike to whoever reads them."""
    names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names += getattr(instance, "__dict__", ())
    entries = {
        name: {"kind": "attribute"} for name in [*names, *own_members(kind)] if not name.startswith("_")
    }
    for name, member in own_members(kind).items():
        if isinstance(member, classmethod | staticmethod):
            entries[name] = {"kind": "class method", "arguments": arguments_of(getattr(kind, name))}
        elif inspect.isfunction(member):
            entries[name] = {"kind": "method", "arguments": arguments_of(member, skip=1)}
    return {f"{prefix}.{name}": entry for name, entry in entries.items()}


def _instances():
    """One object of each public class that sets attributes in its own `__init__`."""
    instances = [
        _system(),
        _system().response(1),
        lb.Results.load("results"),
        lb.Study("live.study"),
        lb.integrations.gymnasium.LatentBanditEnv(),
    ]
    return {type(instance): instance for instance in instances} | {lb.ActionSet: lb.ActionSet.cube(2)}


def _commands(command, path):
    arguments, position = {}, 0
    for parameter in command.params:
        entry = {} if parameter.required else {"default": str(parameter.default)}
        if parameter.param_type_name == "argument":
            arguments[parameter.name] = {"kind": "argument", "position": position} | entry
            position += 1
        else:
            kind = "switch" if parameter.is_flag else "repeated option" if parameter.multiple else "option"
            arguments |= {flag: {"kind": kind} | entry for flag in parameter.opts + parameter.secondary_opts}
    yield path, {"kind": "command", "arguments": arguments}
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(subcommand, f"{path} {name}")


def _system():
    return lb.System([[0.01]], [[1.0, -0.5]], [[-1.0], [0.5]], reward_noise=0.1)


def _write_inputs():
    system, generator = _system(), np.random.default_rng(0)
    system.save("system.json")
    actions = lb.ActionSet.product([[0, 1]] * 2).sample(120, generator)
    rewards = system.play(np.zeros(1), actions, generator) + actions.sum(axis=1)
    dates = np.datetime64("2026-01-01") + np.arange(len(actions))
    rows = (f"{day},{a:g},{b:g},{y:.4f}\n" for day, (a, b), y in zip(dates, actions, rewards, strict=True))
    files = {
        "log.csv": "date,a,b,y\n" + "".join(rows),
        "spec.toml": SPEC,
        "failing.toml": FAILING_SPEC,
        "failing.py": FAILING_POLICY,
    }
    for name, text in files.items():
        Path(name).write_text(text, encoding="utf-8")


def _run(call):
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as errors,
        contextlib.suppress(SystemExit),
    ):
        cli.main([*call.split(), "--json"])
    assert output.getvalue(), f"{call}: {errors.getvalue()}"
    return json.loads(output.getvalue())


def _keys(value, path=""):
    if isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from _keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = [
            f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(describe(scratch).items())
        ]
    Path(sys.argv[1]).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
