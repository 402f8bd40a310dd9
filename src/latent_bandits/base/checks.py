"""Turning arguments into checked values."""

import math
import re
from collections.abc import Collection
from numbers import Real
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from latent_bandits.base.arrays import Floats
from latent_bandits.base.errors import InputError


def as_array(name: str, value: ArrayLike, shape: tuple[int | str, ...], *, missing: bool = False) -> Floats:
    """A finite float64 copy of `value`.

    In `shape` a number is a required length and a word stands for any length. `missing` lets NaN through.
    """
    try:
        if np.iscomplexobj(value):
            raise TypeError("it has complex entries")
        array = np.array(value, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from None
    if array.shape == (0,) and isinstance(shape[0], str):
        array = array.reshape([length if isinstance(length, int) else 0 for length in shape])
    if array.ndim != len(shape) or any(
        isinstance(wanted, int) and wanted != found for wanted, found in zip(shape, array.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape)) + ("," if len(shape) == 1 else "")
        raise InputError(f"{name} must have shape ({expected}), but has shape {array.shape}.")
    bad = np.isinf(array) if missing else ~np.isfinite(array)
    if bad.any():
        index = np.argwhere(bad)[0].tolist()
        raise InputError(f"{name} must be finite, but {name}{index} is {array[tuple(index)]}.")
    return array


def frozen(array: Floats) -> Floats:
    """`array`, made read-only so that an object that holds it stays as it was checked."""
    array.flags.writeable = False
    return array


def as_count(name: str, value: object, minimum: int = 0) -> int:
    """`value` as an int of at least `minimum`. A whole float, such as 1e6, counts."""
    whole = isinstance(value, int | np.integer) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or (count := int(cast(float, value))) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, but is {value!r}.")
    return count


def as_number(name: str, value: object, minimum: float = -math.inf, *, strict: bool = False) -> float:
    """`value` as a finite float of at least `minimum`, or above it if `strict`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, but is {value!r}.")
    number = float(value)
    if number < minimum or (strict and number == minimum):
        raise InputError(f"{name} must be {'above' if strict else 'at least'} {minimum:g}, but is {value!r}.")
    return number


def as_choice(name: str, value: object, choices: Collection[str]) -> str:
    """`value`, which must be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, but is {value!r}.")
    return value


def check_switch(name: str, value: object) -> None:
    """A word such as "no" would count as true."""
    if value not in (True, False):
        raise InputError(f"{name} must be True or False, but is {value!r}.")


def unambiguous(name: str, typed: str) -> str:
    """`typed`, unless it is a number such as 1.500, which is 1.5 to some people and 1500 to others."""
    if found := re.fullmatch(r"[^\w.,]*([1-9]\d{0,2}\.\d{3})(?: *[^\w.,]+| [A-Za-z]+)?", typed.strip()):
        raise InputError(
            f"{name} has {found[1]}, which may be a fraction or a number of thousands. Write "
            f"{found[1].replace('.', '')}, or {found[1]}0 for the fraction."
        )
    return typed
