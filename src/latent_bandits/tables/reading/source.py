"""Where a table comes from, and what settles a doubt about its spelling."""

import os
from typing import Any, Protocol, Self, runtime_checkable

import pandas as pd

from latent_bandits.base.documents import Record
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted


@runtime_checkable
class ArrowStream(Protocol):
    """A table of Polars, Arrow, DuckDB or the like."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@runtime_checkable
class PolarsFrame(Protocol):
    def get_columns(self) -> list[Any]: ...

    def to_arrow(self) -> object: ...


Source = str | os.PathLike[str] | pd.DataFrame | ArrowStream


class Dialect(Record):
    """Only needed for a file that can be read in two ways.

    Attributes:
        decimal: The decimal mark, "." or ",".
        dayfirst: Whether 01/02/2027 is the first of February.
        sheet: The name of a workbook's sheet.
        encoding: The encoding of a text file, by any name that Python knows.
    """

    decimal: str | None = None
    dayfirst: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    @classmethod
    def of(
        cls, decimal: str | None, sheet: str | None, encoding: str | None, dayfirst: bool | None = None
    ) -> Self:
        """From a user's arguments, which may be of the wrong type."""
        given = {"decimal": decimal, "dayfirst": dayfirst, "sheet": sheet, "encoding": encoding}
        return cls.parse(given, "The call")

    def checked(self) -> Self:
        """Not a validator, since pydantic would wrap the error in one of its own."""
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', but is {quoted(self.decimal)}.")
        return self


DETECT = Dialect()
