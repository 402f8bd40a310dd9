"""Tables whose columns have types: Parquet files and data frames. Their rows count from 0, as in pandas."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted
from latent_bandits.tables.reading.cells import as_values
from latent_bandits.tables.reading.grid import Grid, Header, Request
from latent_bandits.tables.reading.source import ArrowStream, PolarsFrame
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


def read_polars(frame: PolarsFrame, request: Request, origin: str) -> Grid:
    """Column by column, since Arrow refuses a whole table for one type that it lacks."""
    series = frame.get_columns()
    names = [own.name.strip() for own in series]
    places = _places(names, max(map(len, series), default=0), request, origin)
    return _grid(names, places, [_from_polars(series[place]) for place in places], origin)


def _from_polars(series: Any) -> Any:
    try:
        return pa.chunked_array(series)
    except pa.ArrowInvalid:  # such as Int128
        return as_values(series.to_list())


def read_parquet(file: BinaryIO, request: Request, origin: str) -> Grid:
    _register_periods()
    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        stored, metadata = parquet.schema_arrow.names, parquet.metadata
        places = _places([name.strip() for name in stored], metadata.num_rows, request, origin)
        _check_unpacked([metadata], origin)
        table = parquet.read([stored[place] for place in places], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin} is damaged, or is Parquet that Arrow cannot read: {error}") from None
    return _grid([name.strip() for name in stored], places, table.columns, origin)


def read_parquet_folder(folder: Path, request: Request, origin: str) -> Grid:
    """The files of Spark, Dask or the like as one table. A folder such as store=007 is a column of text."""
    # Slow to import, and needed for nothing else.
    import pyarrow.dataset as ds

    _register_periods()
    try:
        found = ds.dataset(folder.absolute(), partitioning="hive")
        files = sorted(found.get_fragments(), key=lambda file: _counting_order(file.path))
        if not files:
            raise InputError(f"{origin} is a folder with no Parquet files. Give the path of a table.")
        _check_unpacked([file.metadata for file in files], origin)
        stored = pa.unify_schemas([file.physical_schema for file in files], promote_options="permissive")
        keys = pa.schema([(name, pa.string()) for name in found.schema.names if name not in stored.names])
        whole = ds.dataset(
            [file.path for file in files],
            pa.unify_schemas([stored, keys]),
            partitioning=ds.partitioning(keys, flavor="hive"),
            partition_base_dir=folder.absolute().as_posix(),
        )
        names = [name.strip() for name in whole.schema.names]
        places = _places(names, whole.count_rows(), request, origin)
        table = whole.to_table([whole.schema.names[place] for place in places], use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{origin} is a folder, and must hold only the Parquet files of one table: {error}"
        ) from None
    return _grid(names, places, table.columns, origin)


def _counting_order(path: str) -> list[str]:
    """So that part.2 comes before part.10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _register_periods() -> None:
    """Arrow only knows pandas' periods once it has been given some."""
    pa.array(pd.PeriodIndex([], freq="D").array)


def _check_unpacked(files: Sequence[Any], origin: str) -> None:
    """From the metadata of each file."""
    size = sum(own.row_group(group).total_byte_size for own in files for group in range(own.num_row_groups))
    check_size(
        origin, size, 4 * MAX_FILE_BYTES, "bytes when unpacked", "Save only the columns that you need."
    )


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
