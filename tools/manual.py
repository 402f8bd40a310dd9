"""MkDocs hooks: some pages are filled in from the code and the top-level files, and equations become MathML.

Browsers draw MathML by themselves, so the manual needs no script from elsewhere and reads offline.
"""

import html
import inspect
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from typer.models import CommandInfo

import latent_bandits as lb
from latent_bandits import cli

_ROOT = Path(__file__).parents[1]
_EQUATION = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
_MODULES = (
    "environments",
    "qubo",
    "testing",
    "paper",
    "integrations.gymnasium",
    "integrations.dimod",
    "integrations.control",
)


class Doctests(griffe.Extension):
    """Shows a paragraph of a docstring that starts with >>> as code."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", obj.docstring.value, flags=re.M
            )


def on_page_markdown(markdown: str, **_: object) -> str:
    parts = {"api": _api, "commands": _commands, "changelog": _changelog, "headlines": _headlines}
    for name, lines in parts.items():
        if (marker := f"<!-- {name} -->") in markdown:
            markdown = markdown.replace(marker, "\n".join(lines()))
    return markdown


def on_page_content(content: str, **_: object) -> str:
    def mathml(match: re.Match[str]) -> str:
        latex = html.unescape(match[2])
        return f"<p>{convert(latex, display='block')}</p>" if match[1] == "div" else convert(latex)

    return _EQUATION.sub(mathml, content).replace("<code>--", '<code class="flag">--')


def _changelog() -> Iterator[str]:
    yield (_ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


def _headlines() -> Iterator[str]:
    section = (
        (_ROOT / "README.md").read_text(encoding="utf-8").split("## Headline figures")[1].split("## ")[0]
    )
    return (line for line in section.splitlines() if line.startswith("|"))


def _api() -> Iterator[str]:
    for module in (lb, *(__import__(f"latent_bandits.{name}", fromlist=["*"]) for name in _MODULES)):
        yield f"## `{module.__name__}`\n"
        for name in sorted(module.__all__, key=str.casefold):
            member = getattr(module, name)
            if not inspect.ismodule(member):
                yield f"::: {member.__module__}.{name}\n"


def _name(command: CommandInfo) -> str:
    return command.name or command.callback.__name__.replace("_", "-")


def _commands() -> Iterator[str]:
    paths = [[_name(command)] for command in cli.app.registered_commands]
    for group in cli.app.registered_groups:
        for command in group.typer_instance.registered_commands:
            paths.append([group.name, _name(command)])
    for path in paths:
        text = subprocess.check_output([sys.executable, "-m", "latent_bandits", *path, "--help"], text=True)
        yield f"## {' '.join(path)}\n\n```text\n{text}```\n"
