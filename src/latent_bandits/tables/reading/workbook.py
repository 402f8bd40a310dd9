"""Tables in Excel workbooks."""

import io
import re
import zipfile
import zlib
from itertools import islice

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import listed, quoted
from latent_bandits.tables.name_matching import matches
from latent_bandits.tables.reading.cells import NO_RESULT, as_values
from latent_bandits.tables.reading.grid import HEADER_ROWS, Grid, Request
from latent_bandits.tables.sizes import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_shape, check_size

_REMEDY = "Save the sheet as CSV."
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)
_ERROR = "#N/A"
# Calamine gives an error such as #DIV/0! as an empty cell, so it is made text beforehand.
_ERROR_CELL = re.compile(rb' t="e"([^>]*>(?:<[^>]*f\b[^>]*>[^<]*){0,2}<(?:\w+:)?v>)[^<]*')
# Calamine panics on a huge number in the style of a date, so such a number loses its style.
_STYLE_OF_HUGE = re.compile(
    rb' s="\d+"(?=[^>]*>(?:<[^>]*f\b[^>]*>[^<]*){0,2}<(?:\w+:)?v>-?(?:\d{9}|[\d.]+[eE]\+?\d))'
)
_FORMULA_CELL = re.compile(
    rb'<(?P<prefix>(?:\w+:)?)c r="(?P<column>[A-Z]+)(?P<row>\d+)"(?P<attributes>[^>]*)>'
    rb"<(?P=prefix)f\b[^>]*(?:/>|>[^<]*</(?P=prefix)f>)"
    rb"(?:<(?P=prefix)v>(?P<result>[^<]*)</(?P=prefix)v>|<(?P=prefix)v ?/>)?</(?P=prefix)c>"
)


def read_workbook(raw: bytes, request: Request, sheet: str | None, origin: str) -> Grid:
    """From `sheet`, or else from the only sheet that has the wanted columns."""
    try:
        if raw.startswith(b"PK"):
            _check_archive(raw, origin)
            raw = _mended(raw)
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        return _read_sheet(_sheet(book, _sheet_name(book, request, sheet, origin)), request, origin)
    except _DAMAGE as error:
        raise InputError(f"{origin} is damaged or locked, or is no workbook: {error}. {_REMEDY}") from None


def _read_sheet(sheet: CalamineSheet, request: Request, origin: str) -> Grid:
    top = _top(sheet)
    if not top:
        raise InputError(f"The sheet {quoted(sheet.name)} of {origin} is empty.")
    header = request.header(top)
    check_shape(origin, sheet.height, sheet.width, request.count(header.names))
    places = request.places(header, origin, next(iter(top[header.height :]), ()))
    # A row of errors is a round without values, while an empty row is a matter of layout.
    rows = {
        number: [row[place] for place in places]
        for number, row in islice(enumerate(sheet.iter_rows(), 1), header.height, None)
        if any(str(row[place]).strip() for place in places)
    }
    columns = [
        as_values(["" if row[place] == _ERROR else row[place] for row in rows.values()])
        for place in range(len(places))
    ]
    names, numbers = [header.names[place] for place in places], np.array(list(rows), dtype=np.int64)
    return Grid(origin, names, header.names, columns, numbers, header.notes, keeps_empty_rows=True)


def _mended(raw: bytes) -> bytes:
    """The workbook without the cells that Calamine hides, misreads or fails on."""
    mended = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(raw)) as old, zipfile.ZipFile(mended, "w") as new:
        never_calculated = bool(re.search(rb'fullCalcOnLoad="(?:1|true)"', old.read("xl/workbook.xml")))
        for name in dict.fromkeys(old.namelist()):
            part = old.read(name)
            if name.startswith("xl/worksheets/"):
                part = _marking_formulas(part, never_calculated)
                part = _ERROR_CELL.sub(rb' t="str"\1' + _ERROR.encode(), _STYLE_OF_HUGE.sub(b"", part))
            new.writestr(name, part)
    return mended.getvalue()


def _marking_formulas(sheet: bytes, never_calculated: bool) -> bytes:
    """openpyxl stores no result, and XlsxWriter stores 0 unless it is given the results of a column."""
    given = {
        cell["column"] for cell in _FORMULA_CELL.finditer(sheet) if cell["result"] not in (None, b"", b"0")
    }

    def marked(cell: re.Match[bytes]) -> bytes:
        absent = not cell["result"] and b't="str"' not in cell["attributes"]
        if absent or (never_calculated and cell["result"] == b"0" and cell["column"] not in given):
            return b'<c r="%b%b" t="str"><v>%b</v></c>' % (cell["column"], cell["row"], NO_RESULT.encode())
        return cell[0]

    return _FORMULA_CELL.sub(marked, sheet)


def _check_archive(raw: bytes, origin: str) -> None:
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_size(origin, unpacked, MAX_UNPACKED_BYTES, "bytes when unpacked", _REMEDY)
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                f"{origin} is an archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV."
            )
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                # The reader fills the whole rectangle in memory, however few of its cells are in use.
                cells = _rectangle(archive.read(name))
                check_size(origin, cells, MAX_SHEET_CELLS, "cells on one sheet", _REMEDY)


def _rectangle(sheet: bytes) -> int:
    """The number of cells from A1 to the last row and column that hold a value."""
    rows, letters = 0, set()
    for cell in re.finditer(rb'\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>', sheet):
        letters.add(cell[1])
        rows = max(rows, int(cell[2]))
    widths = (sum((letter - 64) * 26**power for power, letter in enumerate(own[::-1])) for own in letters)
    return rows * max(widths, default=0)


def _sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _top(sheet: CalamineSheet) -> list[list[str]]:
    rows = islice(sheet.iter_rows(), HEADER_ROWS) if sheet.height else ()
    return [
        [f"{cell:.15g}" if isinstance(cell, float) else str(cell).strip() for cell in row] for row in rows
    ]


def _sheet_name(book: CalamineWorkbook, request: Request, sheet: str | None, origin: str) -> str:
    names = [own.name for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
    if sheet is not None:
        if not (found := matches(sheet, names)):
            raise InputError(f"{origin} has no sheet {quoted(sheet)}. Its sheets are {listed(names)}.")
        return names[found[0]]
    if len(names) == 1:
        return names[0]
    tops = {name: _top(_sheet(book, name)) for name in names}
    hits = {name: request.hits(request.header(top).names) if top else -1 for name, top in tops.items()}
    best = [name for name in names if hits[name] == max(hits.values())]
    if not best:
        raise InputError(f"{origin} has no sheet with cells.")
    if len(best) > 1 and hits[best[0]] >= len(request.wanted):
        raise InputError(
            f"{origin} has these columns on several sheets: {listed(best)}. "
            "Choose one with --sheet (in Python, sheet=)."
        )
    return best[0]
