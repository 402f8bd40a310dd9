"""One log, saved in many ways."""

import datetime as dt
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from latent_bandits.base.errors import InputError, LimitError
from latent_bandits.tables.logbook import Columns
from latent_bandits.tables.logs import read_actions, read_log
from latent_bandits.tables.reading import Dialect, read_table, table, workbook
from latent_bandits.tables.vocabulary import ActionColumn, Vocabulary

HEADER = "date,email,café,sales\n"
BODY = "2027-01-13,on,1500,10.5\n2027-01-14,off,0,1200.25\n2027-01-15,on,250,-3\n"
CLEAN = HEADER + BODY
COLUMNS = Columns(actions=("email", "café"), reward="sales", time="date")
ROWS = [
    [dt.date(2027, 1, 13), True, 1500, 10.5],
    [dt.date(2027, 1, 14), False, 0, 1200.25],
    [dt.date(2027, 1, 15), True, 250, -3],
]
NAMES = ["date", "email", "café", "sales"]

SPELLINGS = {
    "clean": CLEAN,
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "numpy header": "# " + CLEAN.replace(",", " "),
    "german": HEADER.replace(",", ";") + "13.01.2027;ja;1.500;10,5\n14.01.2027;nein;0;1.200,25\n"
    "15.01.2027;ja;250;-3",
    "declared": "sep=;\n" + CLEAN.replace(",", ";"),
    "money": CLEAN.replace("1200.25", '"$1,200.25"').replace("-3", "($3.00)").replace("1500", '"1,500"'),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "old mac": CLEAN.replace("\n", "\r"),
    "titles": "Sales, by day\nsales\n\n" + CLEAN,
    "footer": CLEAN + "\nTotal,,1750,1207.75\nExported on 1 May\n",
    "subtotal": CLEAN.replace("2027-01-15", "Subtotal,,1500,1210.75\n2027-01-15"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "header spelling": " Date ,EMAIL,Cafe\u0301, Sales\n" + BODY,
    "repeated header": CLEAN.replace("2027-01-15", HEADER + "2027-01-15"),
    "unused duplicates": HEADER.strip() + ",x,x\n" + BODY.replace("\n", ",1,2\n"),
    "short rows": HEADER.strip() + ",note\n" + BODY,
    "trailing delimiters": HEADER + BODY.replace("\n", ",\n"),
    "note of two lines": HEADER.strip() + ",note\n" + BODY.replace("\n", ',"a\nb"\n'),
    "quotes after spaces": HEADER + BODY.replace(",on,", ', "on",'),
    "mixed words": CLEAN.replace("13,on", "13,TRUE").replace("off", "0"),
    "newest first": HEADER + "".join(reversed(BODY.splitlines(keepends=True))),
}


def assert_is_the_log(book):
    assert book.log.actions.tolist() == [[1, 1500], [0, 0], [1, 250]]
    assert book.log.rewards.tolist() == [10.5, 1200.25, -3]
    assert book.log.age.tolist() == [0, 1, 2]
    assert book.clock.times(0, 1)[0] == pd.Timestamp("2027-01-13")


def workbook_of(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_log(saved, spelling):
    assert_is_the_log(read_log(saved(SPELLINGS[spelling]), COLUMNS))


def test_frames_and_parquet(tmp_path):
    frame = pd.DataFrame(ROWS, columns=NAMES)
    frame.to_parquet(tmp_path / "log.parquet")
    typed = frame.astype({"date": "datetime64[ns]", "email": "category", "café": "Int32", "sales": "float32"})
    for source in (
        frame,
        frame.astype(object),
        frame.astype(str),
        typed.set_index("date"),
        tmp_path / "log.parquet",
    ):
        assert_is_the_log(read_log(source, COLUMNS))


def test_a_workbook_is_read_from_the_sheet_with_the_columns(saved):
    rows = [[], ["Report"], NAMES, *ROWS[:2], [], ROWS[2], ["Total", None, 1750, 1207.75]]
    content = workbook_of(about=[["Read me"]], log=[[None, *row] for row in rows])
    assert_is_the_log(read_log(saved(content, "log.xlsx"), COLUMNS))


def test_a_workbook_names_its_own_rows(saved):
    content = workbook_of(log=[[], [], [None, "a"], [None, 1.234], [None, "oops"]])
    with pytest.raises(InputError, match="row 5, column 'a': 'oops'"):
        read_table(saved(content), ["a"]).column("a").numbers()


def test_two_fitting_sheets_need_a_choice(saved):
    path = saved(workbook_of(old=[NAMES, ROWS[0]], new=[NAMES, *ROWS]))
    with pytest.raises(InputError, match=r"'old', 'new'.*--sheet"):
        read_log(path, COLUMNS)
    assert_is_the_log(read_log(path, COLUMNS, Dialect(sheet="NEW")))


def test_a_named_encoding(saved):
    path = saved("цена\n5\n".encode("cp1251"))
    assert read_table(path, ["цена"], Dialect(encoding="cp1251")).column("цена").numbers().tolist() == [5]
    with pytest.raises(InputError, match="encoding must be"):
        read_table(path, ["цена"], Dialect(encoding="russian"))


def test_a_named_encoding_is_no_guess_and_must_fit(saved):
    path = saved(CLEAN.encode("cp1252"))
    assert read_table(path, ["café"], Dialect(encoding="cp1252")).notes == []
    with pytest.raises(InputError, match=r"log.csv, row 1: this is not text in utf-8.*--encoding"):
        read_table(path, ["café"], Dialect(encoding="utf-8"))


WESTERN = ["Größe", "année", "año", "Tromsø", "Åre", "€", "5 €", "“œuvre”", "l’été", "ÉTÉ", "½"]
WORLDWIDE = [*WESTERN, "цена", "売上", "🚀🔥", "±≤", "★→░"]


@pytest.mark.parametrize("end", ["", "\n", "\r\n", "\r\n\x1a"])
@pytest.mark.parametrize(
    ("encoding", "mark", "guess"),
    [
        ("utf-8", "", None),
        *((own, "\ufeff", None) for own in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")),
        ("utf-16-le", "", "UTF-16-LE"),
        ("utf-16-be", "", "UTF-16-BE"),
        ("cp1252", "", "Windows-1252"),
    ],
)
def test_a_tiny_file_keeps_its_words_and_only_a_guess_is_noted(saved, encoding, mark, guess, end):
    note = f"The file is not UTF-8 and was read as {guess}. If names look wrong, use --encoding."
    for word in WESTERN if encoding == "cp1252" else WORLDWIDE:
        found = read_table(saved(f"{mark}sales,arm\n1,{word}{end}".encode(encoding)), ["arm"])
        assert found.column("arm").labels()[1] == [word]
        assert found.notes == ([note] if guess else [])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_deep_in_a_large_file(saved, encoding):
    rows = "1,tea\n" * 100_000
    found = read_table(saved(f"sales,arm\n{rows}1,café\n{rows}".encode(encoding)), ["arm"])
    assert found.column("arm").labels()[1] == ["café", "tea"]


def test_errors_mention_a_guessed_encoding(saved):
    guessed = r"log.csv \(read as Windows-1252; if names look wrong, use --encoding\)"
    path = saved("city,цена\nОмск,5\n".encode("cp1251"))
    with pytest.raises(InputError, match=f"{guessed} has no column 'цена'. Its columns are 'city', 'öåíà'"):
        read_table(path, ["цена"])
    with pytest.raises(InputError, match=f"{guessed}, row 2, column 'city': 'Îìñê' is not a number"):
        read_table(path, ["city"]).column("city").numbers()
    arms = Vocabulary(columns=(ActionColumn(name="city", kind="arm", labels=("Омск", "Уфа")),))
    with pytest.raises(InputError, match=f"{guessed}, row 2, column 'city': 'Îìñê' must be one of"):
        read_actions(path, arms)
    assert read_actions(path, arms, Dialect(encoding="cp1251")).tolist() == [[1, 0]]


def test_a_single_column_keeps_its_decimal_commas(saved):
    assert read_table(saved("a\n1,5\n2\n"), ["a"]).column("a").numbers().tolist() == [1.5, 2]


def test_optional_columns(saved):
    found = read_table(saved(CLEAN), ["sales"], optional=["EMAIL", "round"])
    assert (found.has("email"), found.has("round"), len(found)) == (True, False, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (CLEAN.replace("sales", "sale"), "no column 'sales'.*Did you mean 'sale'"),
        (HEADER.strip() + ",sales\n" + BODY, "2 columns named 'sales': columns 4 and 5"),
        (CLEAN.replace("1200.25", "1,200.25"), "row 3: it has 5 cells, but the header has 4"),
        (HEADER.strip() + ",note\n" + BODY.replace("\n", ",\n").replace("1200", "1,200"), "row 3: it has 6"),
        (CLEAN.replace(",", " ").replace(" 0 ", " "), "row 3: it has 3 cells"),
        (CLEAN.replace("10.5", '"10.5'), "row 2: a quotation mark"),
        ("Title\n\n" + CLEAN.replace("\n", "\n\n").replace("250", "25O"), "row 9, column 'café': '25O'"),
        (HEADER.strip() + ",n\n" + BODY.replace("\n", ',"a\nb"\n').replace("250", "x"), "row 6, column"),
        (CLEAN.replace("-3", "\x1b" + "x" * 500), r"'\\x1bx{39}…' is not a number"),
        (b"\x89PNG\x00\x00\x01\x02\x03\x04\x05", "not a table"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"PAR1 cut short", "damaged"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place(saved, content, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(content), COLUMNS)


def test_what_is_no_table_is_refused(tmp_path):
    for source in (tmp_path, tmp_path / "absent.csv", np.zeros((3, 2))):
        with pytest.raises(InputError):
            read_log(source, COLUMNS)


def test_size_limits(saved, monkeypatch):
    with pytest.raises(LimitError, match="2,004 columns"):
        read_log(saved("x," * 2000 + CLEAN), COLUMNS)
    with pytest.raises(LimitError, match="10,000,004 rows"):
        read_log(saved(CLEAN + "\n" * 10_000_001), COLUMNS)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(LimitError, match="when unpacked"):
        read_log(saved(workbook_of(log=[NAMES, *ROWS])), COLUMNS)
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 10)
    with pytest.raises(LimitError, match="bytes"):
        read_log(saved(CLEAN), COLUMNS)


def test_a_far_cell_in_a_small_workbook_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD10000"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(LimitError, match="cells on one sheet"):
        read_log(tmp_path / "far.xlsx", COLUMNS)
