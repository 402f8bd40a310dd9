import numpy as np
import openpyxl
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.tables.reading import read_table
from latent_bandits.tables.write import write_table

FRAME = pd.DataFrame(
    {
        "time": pd.date_range("2027-10-31 01:00", periods=3, freq="h", tz="Europe/Berlin"),
        "date": pd.date_range("2027-01-01", periods=3),
        "=arm": ["=1+1", "'@é", 'a, "b"'],
        "amount": [1.234, -2.125, np.nan],
    }
)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    path = tmp_path / f"plan.{suffix}"
    write_table(FRAME, path)
    table = read_table(path, list(FRAME))
    for name in ("time", "date"):
        assert list(table.column(name).times()) == list(FRAME[name])
    assert table.column("=arm").values.to_pylist() == list(FRAME["=arm"])
    np.testing.assert_array_equal(table.column("amount").numbers(missing=True), FRAME["amount"])


def test_no_formula_is_live(tmp_path):
    write_table(FRAME[["=arm", "amount"]], tmp_path / "plan.csv")
    assert (
        (tmp_path / "plan.csv").read_text("utf-8-sig").startswith("'=arm,amount\n'=1+1,1.234\n''@é,-2.125\n")
    )
    write_table(FRAME, tmp_path / "plan.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "plan.xlsx").active
    assert [cell.data_type for cell in sheet["C"]] == ["s"] * 4


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        write_table(FRAME, tmp_path / "plan.doc")
    assert not list(tmp_path.iterdir())
