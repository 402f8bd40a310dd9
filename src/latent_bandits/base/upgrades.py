"""Bringing a stored format up to date, one version at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike

Step = TypeVar("Step")


@dataclass(frozen=True)
class Upgrades(Generic[Step]):
    """A format's history. The first step takes version 1 to version 2, so adding one raises the version."""

    steps: Sequence[Step] = ()

    @property
    def version(self) -> int:
        """The version that this release writes."""
        return len(self.steps) + 1

    def since(self, version: object, source: PathLike) -> Sequence[Step]:
        """The steps that `source`, which has `version`, still needs."""
        if type(version) is not int or version < 1:
            raise InputError(f"{source} is damaged: a format version counts from 1, but it has {version!r}.")
        if version > self.version:
            raise InputError(
                f"{source} has format version {version}, and this release reads up to version "
                f"{self.version}. Upgrade latent-bandits to open it."
            )
        return self.steps[version - 1 :]
