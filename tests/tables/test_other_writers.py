"""Tables as Spark, Dask, Polars, XlsxWriter and openpyxl leave them."""

import gzip
import io
import re
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_log
from latent_bandits.tables.reading import read_table, table, typed


def numbers(source, name):
    return read_table(source, [name]).column(name).numbers().tolist()


def test_the_parts_of_a_parquet_folder_are_read_in_counting_order(tmp_path, monkeypatch):
    (tmp_path / "log").mkdir()
    (tmp_path / "log/_SUCCESS").touch()
    sales = [*range(11), 11.5]
    for part, value in enumerate(sales):
        pd.DataFrame({"sales": [value]}).to_parquet(tmp_path / f"log/part.{part}.parquet")
    monkeypatch.chdir(tmp_path)
    assert numbers("log", "sales") == sales


def test_partitions_are_columns_that_keep_their_spelling(tmp_path):
    frame = pd.DataFrame({"store": ["007", "007", "12"], "sales": [1, 2, 3]})
    frame.to_parquet(folder := tmp_path / "year=2027", partition_cols=["store"])
    found = read_table(folder, ["store", "sales"], optional=["year"])
    places, names = found.column("store").identifiers()
    assert [names[place] for place in places] == ["007", "007", "12"]
    assert found.column("sales").numbers().tolist() == [1, 2, 3]
    assert not found.has("year")


def test_a_folder_of_other_files_is_refused(tmp_path, saved):
    with pytest.raises(InputError, match="folder with no Parquet files"):
        numbers(tmp_path, "sales")
    pd.DataFrame({"sales": [1]}).to_parquet(tmp_path / "a.parquet")
    saved("sales\n2\n")
    with pytest.raises(InputError, match=r"only the Parquet files of one table.*log\.csv"):
        numbers(tmp_path, "sales")


def test_limits_hold_for_unpacked_data(tmp_path, saved, monkeypatch):
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 1000)
    monkeypatch.setattr(typed, "MAX_FILE_BYTES", 1000)
    with pytest.raises(LimitError, match="when unpacked"):
        numbers(saved(gzip.compress(b"sales\n" + b"1\n" * 1000), "log.csv.gz"), "sales")
    (folder := tmp_path / "log").mkdir()
    part = pd.DataFrame({"sales": range(300)})
    part.to_parquet(folder / "a.parquet")
    assert len(numbers(folder, "sales")) == 300
    part.to_parquet(folder / "b.parquet")
    with pytest.raises(LimitError, match="when unpacked"):
        numbers(folder, "sales")


class PolarsSeries(list):
    """Arrow takes it unless it needs 128 bits."""

    def __init__(self, name, values):
        super().__init__(values)
        self.name, self.to_list = name, self.copy

    def __arrow_c_stream__(self, requested_schema=None):
        if max(self) >= 2**64:
            raise pa.ArrowInvalid("Invalid or unsupported format string: '_pli128'")
        return pa.chunked_array([self.copy()]).__arrow_c_stream__()


class PolarsFrame:
    def get_columns(self):
        return [PolarsSeries("hash", [2**70, 2**70 + 1]), PolarsSeries("sales", [1.5, 2])]

    def to_arrow(self, requested_schema=None):
        raise pa.ArrowInvalid("Invalid or unsupported format string: '_pli128'")

    __arrow_c_stream__ = to_arrow


def test_a_polars_frame_with_128_bit_numbers():
    assert numbers(PolarsFrame(), "sales") == [1.5, 2]
    assert read_table(PolarsFrame(), ["hash"]).column("hash").identifiers()[1] == [str(2**70), str(2**70 + 1)]


def workbook(rows, results=None, calculated=False):
    """With these `results` for its formulas. XlsxWriter stores zeros, and marks them as not calculated."""
    book, plain, changed = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.calculation.fullCalcOnLoad = not calculated
    for row in rows:
        book.active.append(row)
    book.save(plain)
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            part = old.read(name)
            for result in results or ():
                part = re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % result, part, count=1)
            new.writestr(name, part)
    return changed.getvalue()


FORMULAS = [["promo", "sales"], [0, "=A2*3"], [1, "=A3*3"]]


@pytest.mark.parametrize("results", [None, [0, 0]])
def test_formulas_without_results_are_refused_where_they_are_used(saved, results):
    path = saved(workbook(FORMULAS, results))
    sales = read_table(path, ["sales"]).column("sales")
    for read in (sales.numbers, sales.labels, sales.identifiers, sales.times):
        with pytest.raises(InputError, match=r"row 2, column 'sales'.*without its result.*Recalculate"):
            read()
    unused = [["count", "promo", "sales"], ["=0+1", 0, 5], ["=A2+1", 1, 7]]
    book = read_log(saved(workbook(unused, results)), Columns(actions=("promo",), reward="sales"))
    assert book.log.rewards.tolist() == [5, 7]
    totalled = [["day", "sales"], [1, 1.125], [2, 0], ["Total", "=SUM(B2:B3)"]]
    assert numbers(saved(workbook(totalled, results)), "sales") == [1.125, 0]


def test_formulas_whose_result_is_zero(saved):
    assert numbers(saved(workbook(FORMULAS, [0, 3])), "sales") == [0, 3]
    assert numbers(saved(workbook(FORMULAS, [0, 0], calculated=True)), "sales") == [0, 0]
