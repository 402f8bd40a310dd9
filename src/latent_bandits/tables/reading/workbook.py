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
from latent_bandits.tables.reading.cells import as_values
from latent_bandits.tables.reading.grid import Grid
from latent_bandits.tables.reading.header import HEADER_ROWS, Request
from latent_bandits.tables.sizes import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_shape, check_size

_REMEDY = "Save the sheet as CSV."


def read_workbook(raw: bytes, request: Request, sheet: str | None, origin: str) -> Grid:
    """From `sheet`, or else from the only sheet that has the wanted columns."""
    try:
        if raw.startswith(b"PK"):
            _check_archive(raw, origin)
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        chosen = book.get_sheet_by_name(_sheet_name(book, request, sheet, origin))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{origin} is damaged or locked, or is no workbook: {error}. {_REMEDY}") from None
    top = _top(chosen)
    if not top:
        raise InputError(f"The sheet {quoted(chosen.name)} of {origin} is empty.")
    header = request.header(top)
    check_shape(origin, chosen.height, chosen.width, len(request.wanted))
    places = request.places(top[header], origin)
    rows = [[row[place] for place in places] for row in islice(chosen.iter_rows(), header + 1, None)]
    columns = [as_values([row[place] for row in rows]) for place in range(len(places))]
    return Grid(origin, [top[header][place] for place in places], columns, header + 2 + np.arange(len(rows)))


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
    hits = {name: max(map(request.hits, _top(book.get_sheet_by_name(name))), default=-1) for name in names}
    best = [name for name in names if hits[name] == max(hits.values())]
    if not best:
        raise InputError(f"{origin} has no sheet with cells.")
    if len(best) > 1 and hits[best[0]] >= len(request.wanted):
        raise InputError(
            f"{origin} has these columns on several sheets: {listed(best)}. "
            "Choose one with --sheet (in Python, sheet=)."
        )
    return best[0]
