"""Packing a call for another process, with any code that it could not import there."""

import functools
import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle

from latent_bandits.base.errors import InputError
from latent_bandits.experiments.keys import package_versions

_CACHED_FUNCTION = type(functools.cache(len))


class PickledCall:
    """A pickled call. It is opened inside the job, where an import that fails does not break the worker."""

    def __init__(self, call: Callable[[], object]) -> None:
        content = io.BytesIO()
        # This protocol keeps arrays read-only, and so keeps them to the same compiled kernels.
        _Pickler(content, protocol=5).dump(call)
        self._content, self._release = content.getvalue(), package_versions()["latent-bandits"]

    def __call__(self) -> object:
        if (found := package_versions()["latent-bandits"]) != self._release:
            raise InputError(f"A worker must have latent-bandits {self._release}, but has {found}.")
        return pickle.loads(self._content)()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also carries a script's functions under `functools.cache`, which cloudpickle would only name."""

    def reducer_override(self, value: Any) -> object:
        if isinstance(value, _CACHED_FUNCTION) and (
            value.__module__ == "__main__" or value.__module__ not in sys.modules
        ):
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
