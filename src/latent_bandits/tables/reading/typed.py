"""Tables whose columns have types: Parquet files and data frames. Their rows count from 0, as in pandas."""

from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from latent_bandits.base.errors import InputError
from latent_bandits.tables.reading.cells import as_values
from latent_bandits.tables.reading.grid import Grid
from latent_bandits.tables.reading.header import Request
from latent_bandits.tables.sizes import MAX_FILE_BYTES, check_shape, check_size


def read_frame(frame: pd.DataFrame, request: Request, origin: str) -> Grid:
    """A named level of the index counts as a column."""
    check_shape(origin, *frame.shape, len(request.wanted))
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    names = [str(name).strip() for name in (*levels, *frame.columns)]
    if not names:
        raise InputError(f"{origin} has no columns.")
    places = request.places(names, origin)
    columns = [
        frame.index.get_level_values(str(levels[place]))
        if place < len(levels)
        else frame.iloc[:, place - len(levels)]
        for place in places
    ]
    return Grid(
        origin,
        [names[place] for place in places],
        list(map(as_values, columns)),
        np.arange(len(frame)),
        typed=True,
    )


def read_parquet(file: BinaryIO, request: Request, origin: str) -> Grid:
    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        stored, metadata = parquet.schema_arrow.names, parquet.metadata
        check_shape(origin, metadata.num_rows, len(stored), len(request.wanted))
        unpacked = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_size(
            origin,
            unpacked,
            4 * MAX_FILE_BYTES,
            "bytes when unpacked",
            "Save only the columns that you need.",
        )
        used = [stored[place] for place in request.places([name.strip() for name in stored], origin)]
        table = parquet.read(used, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{origin} is a damaged Parquet file: {error}") from None
    names = [name.strip() for name in table.column_names]
    return Grid(origin, names, list(map(as_values, table.columns)), np.arange(len(table)), typed=True)
