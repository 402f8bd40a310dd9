"""Tables whose columns have types: Parquet files and data frames. Their rows count from 0, as in pandas."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.reading.cells import as_values
from latent_bandits.tables.reading.grid import Grid
from latent_bandits.tables.reading.header import Header, Request
from latent_bandits.tables.reading.source import ArrowStream
from latent_bandits.tables.sizes import MAX_FILE_BYTES, check_shape, check_size


def read_frame(frame: pd.DataFrame, request: Request, origin: str) -> Grid:
    """A named level of the index counts as a column."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name).strip() for name in (*levels, *frame.columns)]
    places = _places(names, len(frame), request, origin)
    columns = [
        frame.index.get_level_values(str(levels[place]))
        if place < len(levels)
        else frame.iloc[:, place - len(levels)]
        for place in places
    ]
    return _grid(names, places, columns, origin)


def read_stream(source: ArrowStream, request: Request, origin: str) -> Grid:
    try:
        table = pa.RecordBatchReader.from_stream(source).read_all()
    except pa.ArrowException as error:
        raise InputError(f"{origin} cannot be read as a table of named columns: {error}") from None
    names = [name.strip() for name in table.column_names]
    places = _places(names, len(table), request, origin)
    return _grid(names, places, table.select(places).columns, origin)


def read_parquet(file: BinaryIO, request: Request, origin: str) -> Grid:
    # Arrow only knows pandas' periods once it has been given some.
    pa.array(pd.PeriodIndex([], freq="D").array)
    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        stored, metadata = parquet.schema_arrow.names, parquet.metadata
        places = _places([name.strip() for name in stored], metadata.num_rows, request, origin)
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_size(
            origin,
            unpacked,
            4 * MAX_FILE_BYTES,
            "bytes when unpacked",
            "Save only the columns that you need.",
        )
        table = parquet.read([stored[place] for place in places], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin} is a damaged Parquet file: {error}") from None
    return _grid([name.strip() for name in stored], places, table.columns, origin)


def _places(names: list[str], rows: int, request: Request, origin: str) -> list[int]:
    if not names:
        raise InputError(f"{origin} has no columns.")
    check_shape(origin, rows, len(names), request.count(names))
    return request.places(Header(names, 0), origin)


def _grid(header: list[str], places: list[int], columns: Sequence[Any], origin: str) -> Grid:
    """From columns of pandas or of Arrow, which are those at `places`."""
    names = [header[place] for place in places]
    notes = [
        f"The durations in the column {quoted(name)} were read as seconds."
        for name, own in zip(names, columns, strict=True)
        if (pa.types.is_duration(own.type) if isinstance(own, pa.ChunkedArray) else own.dtype.kind == "m")
    ]
    values = list(map(as_values, columns))
    return Grid(origin, names, header, values, np.arange(len(values[0])), notes, keeps_empty_rows=True)
