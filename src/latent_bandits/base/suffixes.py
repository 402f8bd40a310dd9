"""The name of an output says what it is written as."""

from collections.abc import Collection

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import PathLike, as_path


def known_suffix(kind: str, path: PathLike, suffixes: Collection[str]) -> str:
    """The suffix of `path` in lower case, which must be one of `suffixes`."""
    if (suffix := as_path(path).suffix.lower()) not in suffixes:
        raise InputError(
            f"{kind}'s name must end in one of {', '.join(suffixes)}, but is {as_path(path).name!r}."
        )
    return suffix
