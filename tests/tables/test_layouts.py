"""Tables that could be misread: each gives its right values, or a message that names the cause."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.reading import Dialect, read_table
from latent_bandits.tables.write import write_table

INPUTS = Path(__file__).parents[1] / "inputs"
SHOP = Columns(actions=("email", "banner", "coupon"), reward="sales")
SALES = pd.read_csv(Path(__file__).parents[2] / "examples" / "promotions-simulated.csv").sales.to_numpy()
PLAIN = Columns(actions=("a",), reward="r")
TIMED = Columns(actions=("a",), reward="r", time="t")


def numbers(source, name="r"):
    return read_table(source, [name]).column(name).numbers().tolist()


def sheet_of(tmp_path, rows, **formats):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, style in formats.items():
        book.active[cell].number_format = style
    book.save(tmp_path / "log.xlsx")
    return tmp_path / "log.xlsx"


def test_a_number_cut_by_its_comma_is_named(saved):
    with pytest.raises(InputError, match=r"row 2: .*'1,450'"):
        read_log(INPUTS / "unquoted_thousands.csv", SHOP)
    for rows in ("1,1,450,\n0,1,095,\n", "1,1,450,\n0,976,\n1,1,180,\n", "1,1,450\n0,976\n0,1,095\n"):
        with pytest.raises(InputError, match=r"row 2: .*'1,450'"):
            read_log(saved("a,r,note\n" + rows), PLAIN)
    assert numbers(saved("a,r\n1,450,\n0,976,\n")) == [450, 976]


def test_points_beside_whole_numbers_need_the_decimal_mark(saved):
    with pytest.raises(InputError, match=r"'1\.450' may be.*--decimal"):
        read_log(INPUTS / "thousands_dot.csv", SHOP)
    assert read_log(INPUTS / "thousands_dot.csv", SHOP, Dialect(decimal=",")).log.rewards[0] == 1450
    with pytest.raises(InputError, match="--decimal"):
        numbers(saved("a,r\n1,0\n0,2.300\n"))
    for cells in (["1.450", "0.976"], ["1.450", "1.095"], ["1.125", "2"], ["1.125", "976", "1.5"]):
        assert numbers(saved("a,r\n" + "".join(f"1,{cell}\n" for cell in cells))) == list(map(float, cells))


def test_subtotals_are_left_out():
    book = read_log(INPUTS / "subtotals.csv", SHOP)
    assert book.log.rewards.tolist() == SALES.tolist()
    assert book.notes == ["Skipped rows 367, 734, 1100 and 1 more as totals or remarks."]


@pytest.mark.parametrize(
    "text",
    [
        "a,on,r\n1,2027-01-30,1\n1,2027-01-31,2\n2,Jan Total,3\n0,2027-02-01,4\n",
        "store,a,r\nNorth,1,1\nNorth,1,2\nNorth Total,2,3\nSouth,0,4\nSouth Total,0,4\nGrand Total,2,7\n",
        "brand,a,r\nColgate,1,1\nCrest,1,2\nColgate Total,0,4\n",
    ],
)
def test_a_subtotal_is_told_from_a_name(saved, text):
    assert numbers(saved(text)) == [1, 2, 4]


def test_dates_that_run_backwards_need_the_time_column(saved):
    columns = Columns(actions=("email", "coupon"), reward="sales")
    with pytest.raises(InputError, match=r"'date' runs backwards.*--time"):
        read_log(INPUTS / "newest_first.csv", columns)
    assert (
        read_log(INPUTS / "newest_first.csv", columns.model_copy(update={"time": "date"})).log.rewards[0]
        == 111.6
    )
    for name, cell in (("日付", "0{}/01/2027"), ("Week", "{}")):
        rows = "".join(f"1,{day},{unit},{cell.format(day)}\n" for day in (4, 3, 2) for unit in "xy")
        with pytest.raises(InputError, match=f"'{name}' runs backwards"):
            read_log(saved(f"a,r,u,{name}\n{rows}"), PLAIN.model_copy(update={"unit": "u"}))
    assert len(read_log(saved("stock,a,r\n9,1,1\n8,1,1\n7,0,2\n6,0,2\n"), PLAIN).log) == 4


def test_a_header_over_two_rows(saved):
    book = read_log(INPUTS / "merged_header.xlsx", SHOP.model_copy(update={"time": "date"}))
    assert (book.log.rewards.tolist(), book.rows[0]) == (SALES.tolist(), 3)
    assert read_log(saved("t,Levers,,r\n,a,b,\n1,5,6,7\n"), TIMED).log.actions.tolist() == [[5]]


@pytest.mark.parametrize(
    "text",
    [
        "  1.0e+000\t  3.0e+000\t  2.0e+000\t\n  2.0e+000\t  0.0e+000\t  5.0e+000\t\n",
        "1 3 2\n2 0 5\n",
        "Plant\n2027-01-01,3,2,on\n2027-01-02,0,5,on\n",
        "1;3,0;2\n2;0,0;5\n",
    ],
)
def test_without_a_header_columns_are_positions(saved, text):
    book = read_log(saved(text), Columns(actions=("2",), reward="3", time="1"))
    assert (book.log.actions.tolist(), book.log.rewards.tolist()) == ([[3], [0]], [2, 5])
    assert "no header" in book.notes[0]
    with pytest.raises(InputError, match=r"no header.*'a'.*position"):
        read_log(saved(text), PLAIN)


def test_numbers_may_be_real_names(saved, tmp_path):
    assert numbers(saved("0,1,2\n5,6,7\n"), "1") == [6]
    assert numbers(saved("id,2,1\n5,6,7\n"), "1") == [7]
    assert numbers(saved("2023,2025\n5,6\n"), "2025") == [6]
    assert numbers(sheet_of(tmp_path, [[2, 1], [5, 6]]), "1") == [2, 5]
    with pytest.raises(InputError, match="no column '2'"):
        numbers(saved("a,r\n1,2\n5,6\n"), "2")


def test_a_row_of_errors_is_a_gap(saved, tmp_path):
    rows = [["t", "a", "r"], [1, 1, 1], ["#N/A", "#DIV/0!", "#N/A"], [], [3, 0, 2], [4, 0, 2]]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    for source in (sheet_of(tmp_path, rows), saved(text)):
        for columns in (PLAIN, TIMED):
            book = read_log(source, columns)
            assert book.log.times.tolist() == [0, 2, 3]
            assert "row 3" in book.notes[0]


@pytest.mark.parametrize("style", ["yyyy-mm-dd", "[h]:mm:ss"])
@pytest.mark.parametrize("value", [1e10, -1e15, -1e300])
def test_an_extreme_date_in_an_unused_column(tmp_path, style, value):
    assert numbers(sheet_of(tmp_path, [["r", "seen"], [5, value]], B2=style)) == [5]


def test_a_workbook_keeps_every_digit(tmp_path):
    write_table(pd.DataFrame({"r": [1.1 * 3, 1e-300, 2.0]}), tmp_path / "out.xlsx")
    assert numbers(tmp_path / "out.xlsx") == [3.3000000000000003, 1e-300, 2]


def test_periods_and_durations(tmp_path):
    frame = pd.DataFrame(
        {"t": pd.period_range("2027-01", periods=2, freq="M"), "a": 1, "r": pd.to_timedelta([90, 0.5], "s")}
    )
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        book = read_log(source, TIMED)
        assert (book.clock.times(2, 1)[0], book.log.rewards.tolist()) == (pd.Timestamp("2027-03"), [90, 0.5])
        assert "'r' were read as seconds" in book.notes[0]


def test_decimals_and_big_endian_columns():
    for missing in (None, pd.NA):
        frame = pd.DataFrame({"a": np.array([1, 2], ">i4"), "r": [Decimal("1.450"), missing]})
        book = read_log(frame, PLAIN)
        assert (book.log.actions.tolist(), book.log.rewards[0]) == ([[1], [2]], 1.45)
    assert numbers(pd.DataFrame({"r": np.array([0.1], ">f4")})) == [0.1]


class Stream:
    def __init__(self, content):
        self.__arrow_c_stream__ = content.__arrow_c_stream__


def test_arrow_streams():
    arms = pa.DictionaryArray.from_arrays([1, 0], pa.array(["tv", "web"], pa.string_view()))
    table = pa.table({"t": [dt.date(2027, 1, 2), dt.date(2027, 1, 1)], "a": arms, "r": [1.5, 2]})
    book = read_log(Stream(table), TIMED)
    assert (book.log.actions.tolist(), book.log.rewards.tolist()) == ([[1, 0], [0, 1]], [2, 1.5])
    with pytest.raises(InputError, match="named columns"):
        read_log(Stream(table["r"]), PLAIN)
