"""An ID is the same from every format, or is refused."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.tables.reading import Column, read_table
from latent_bandits.tables.write import write_table

PHONES = [7, 447700900123, 447700900000, 999999999999999]
LONG = [7, 1234567890123456789, 1234567890123456788, 2**63 + 1]


def ids(source):
    places, names = read_table(source, ["user"]).column("user").identifiers()
    return [names[place] for place in places]


def frame(values, dtype=object):
    return pd.DataFrame({"user": pd.Series(values, dtype=dtype)})


def test_phone_numbers_in_a_workbook():
    assert ids(Path(__file__).parents[1] / "inputs/long_ids.xlsx") == ["447700900123", "447700900456"]


@pytest.mark.parametrize("numbers", [PHONES, LONG])
def test_every_format_gives_the_same_ids(tmp_path, numbers):
    decimals = list(map(Decimal, numbers))
    sources = [frame(numbers), frame(numbers, "uint64"), frame(numbers, "category"), frame(decimals)]
    for scale in (0, 9):
        sources.append(tmp_path / f"scale-{scale}.parquet")
        pq.write_table(pa.table({"user": pa.array(decimals, pa.decimal128(38, scale))}), sources[-1])
    for place, own in enumerate([frame(numbers, "uint64"), frame(decimals)]):
        for suffix in ("csv", "xlsx", "parquet"):
            sources.append(tmp_path / f"written-{place}.{suffix}")
            write_table(own, sources[-1])
    for source in sources:
        assert ids(source) == list(map(str, numbers))


def test_floats_that_hold_their_ids():
    assert ids(frame([*PHONES, 2**53 - 1], float)) == list(map(str, [*PHONES, 2**53 - 1]))
    assert ids(frame([2**24 - 1], "float32")) == ["16777215"]
    assert ids(frame(["12e345", 447700900123.0, 10**30])) == ["12e345", "447700900123", str(10**30)]
    assert Column.given("shop", [447700900123.0, 0.5]).labels()[1] == ["0.5", "447700900123"]


@pytest.mark.parametrize(
    "source",
    [
        frame(LONG, float),
        frame([7, 2**53 + 1], float),
        frame([7, 2**24 + 1], "float32"),
        frame(["ann", float(2**53 + 1)]),
        frame(["ann", np.float32(2**24 + 1)]),
        frame([7, 4111111111111110, 5500000000000000], float),
        frame(["7", "4.47701E+11"]),
        frame(["7", "1.2345678901234568e+18"]),
    ],
)
def test_an_id_that_may_have_lost_digits_is_refused(source):
    with pytest.raises(InputError, match=r"row 1, column 'user'.*cannot hold all of its digits.*as text"):
        ids(source)


def test_long_numbers_in_a_workbook_are_no_ids_but_are_numbers(tmp_path):
    frame(LONG).to_excel(path := tmp_path / "long.xlsx", index=False)
    with pytest.raises(InputError, match=r"row 3.*cannot hold all of its digits"):
        ids(path)
    assert read_table(path, ["user"]).column("user").numbers() == pytest.approx(LONG, rel=1e-15)


def test_a_known_id_is_kept_however_it_looks():
    names = ["1.2345678901234568e+18", "4.47700900123e+11"]
    assert Column.given("user", names).identifiers(known=names[:1])[1] == names


def test_long_decimals_are_still_numbers():
    column = pa.array([Decimal(10**18), Decimal("1.125"), None], pa.decimal128(38, 3))
    numbers = read_table(pa.table({"a": column}), ["a"]).column("a").numbers(missing=True)
    np.testing.assert_array_equal(numbers, [1e18, 1.125, np.nan])
