import numpy as np
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError
from latent_bandits.tables.reading import Dialect, read_table


def numbers(cells, **dialect):
    return read_table(pd.DataFrame({"a": cells}), ["a"], Dialect(**dialect)).column("a").numbers(missing=True)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "0,5"], [1234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["0.125", "+1e3", ".5"], [0.125, 1000, 0.5]),
        (["1 234,5", "1\u202f000", "1,5E+03"], [1234.5, 1000, 1500]),
        (["1’234.50", "12,34,567"], [1234.5, 1234567]),
        (["−5", "(6)", "7-", "-$8", "$-9", "$ (1.5)"], [-5, -6, -7, -8, -9, -1.5]),
        (["12,50 €", "3"], [12.5, 3]),
        (["5%", "7.5 %", "0"], [5, 7.5, 0]),
        (["", "NA", "#N/A", "None", "-", "1"], [np.nan] * 5 + [1]),
        ([1.234, "2", None], [1.234, 2, np.nan]),
    ],
)
def test_spellings(cells, expected):
    np.testing.assert_array_equal(numbers(cells), expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "1.234"], "row 1, column 'a': '1.234' may be.*--decimal"),
        (["1,234"], "--decimal"),
        (["1.5", "2.5", "3,5"], "'3,5' has another decimal mark than '1.5' in row 0"),
        (["1", "1.2.3"], "not a number"),
        (["1", "12 34"], "not a number"),
        (["1", "0x10"], "not a number"),
        (["1", "1e999"], "not a finite number"),
        (["5%", "0.05"], "another unit"),
        (["$5", "€5"], "another unit"),
        (pd.date_range("2027-01-01", periods=2), "is a time"),
    ],
)
def test_doubt_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        numbers(cells)


def test_the_option_settles_the_mark():
    assert numbers(["1.234"], decimal=".").tolist() == [1.234]
    assert numbers(["1.234"], decimal=",").tolist() == [1234]
    with pytest.raises(InputError, match="with the decimal mark ','"):
        numbers(["1.5"], decimal=",")
    with pytest.raises(InputError, match="decimal must be"):
        numbers(["1"], decimal="comma")


@pytest.mark.parametrize(
    ("text", "expected"), [("a;b\n1.234;0,5", 1234), ("a;b\n1.234;0.5", 1.234), ("a,b\n1.234,5", 1.234)]
)
def test_the_rest_of_the_file_settles_the_mark(saved, text, expected):
    assert read_table(saved(text), ["a", "b"]).column("a").numbers().tolist() == [expected]


@pytest.mark.parametrize("text", ["a;b\n1.234;5", 'a,b\n"1,234",5', "a;b\n1.234;01.2027"])
def test_a_delimiter_or_a_month_proves_no_mark(saved, text):
    with pytest.raises(InputError, match="--decimal"):
        read_table(saved(text), ["a", "b"]).column("a").numbers()
