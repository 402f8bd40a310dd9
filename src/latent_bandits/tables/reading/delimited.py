"""Tables in text: CSV, TSV and columns set apart by spaces."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from latent_bandits.base.arrays import Ints
from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted, rows_named
from latent_bandits.tables.reading.cells import Values
from latent_bandits.tables.reading.grid import HEADER_ROWS, Grid, Header, Request
from latent_bandits.tables.sizes import check_shape

# A few names are too little to tell one code page from another, so there is only one among these.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", "utf-16-le", "utf-16-be", "cp1252")
# Those that neither a byte-order mark nor the rules of UTF-8 vouch for, as messages call them.
_GUESSES = {"cp1252": "Windows-1252", "utf-16-le": "UTF-16-LE", "utf-16-be": "UTF-16-BE"}
_DOS_END = b"\x1a"
# The first is taken for a single column, which keeps its decimal commas whole.
_DELIMITERS = ";,\t| "
_DECLARED = re.compile(rb'"?sep=([^\w\n"])"?[^\w\n]*\n', re.IGNORECASE)
# What keeps a spreadsheet from taking text for a formula, or from reshaping it.
_GUARD = r"""^'('*[=+\-@].*)$|^="(.*)"$"""
_SPLIT_NUMBER = re.compile(r"(?:^|,)[^\w,]*\d{1,3},(\d{3})(?:\.\d+)?[, ]*$")
_SAMPLE_BYTES = 2**19
_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class _Layout:
    """`top` is the number of lines down to the end of the header, and `sample` the rows after it."""

    delimiter: str
    header: Header
    top: int
    sample: list[list[str]]

    @property
    def names(self) -> list[str]:
        return self.header.names


def read_delimited(raw: bytes, request: Request, encoding: str | None, origin: str) -> Grid:
    notes: list[str] = []
    raw, guess = _as_utf8(raw, encoding, origin)
    if guess:
        notes.append(f"The file is not UTF-8 and was read as {guess}. If names look wrong, use --encoding.")
        # Every error about the table starts with its origin, wherever it is raised.
        origin = f"{origin} (read as {guess}; if names look wrong, use --encoding)"
    layout = _layout(raw, request, origin)
    lines = raw.count(b"\n") + (not raw.endswith(b"\n")) - layout.top
    check_shape(origin, lines, len(layout.names), request.count(layout.names))
    places = request.places(layout.header, origin, next(filter(any, layout.sample), ()))
    notes += layout.header.notes
    columns, rows = _regular(raw, layout, places, lines) or _irregular(raw, layout, places, origin, notes)
    guarded = b"'" in raw or b'="' in raw
    del raw
    for place, column in enumerate(columns):
        # Trimming copies the column, and seldom changes it.
        if not all(pc.utf8_trim_whitespace(chunk).equals(chunk) for chunk in column.chunks):
            column = pc.utf8_trim_whitespace(column)
        columns[place] = pc.replace_substring_regex(column, f"(?s){_GUARD}", r"\1\2") if guarded else column
    names = [layout.names[place] for place in places]
    return Grid(origin, names, layout.names, columns, rows, notes, layout.delimiter == ",")


def _as_utf8(raw: bytes, named: str | None, origin: str) -> tuple[bytes, str | None]:
    """The text with "\\n" for every line end and no byte-order marks, and its encoding if that is a guess."""
    encoding = (
        named
        or chardet.detect(
            raw.replace(_DOS_END, b" "),  # in a tiny file it would pass for binary data
            max_bytes=len(raw) + 1,  # the only accent may be in the last row
            include_encodings=_ENCODINGS,
            compat_names=False,
        )["encoding"]
    )
    no_table = InputError(f"{origin} is not a table that can be read. Save it as CSV, TSV, xlsx or Parquet.")
    if encoding is None:
        raise no_table
    try:
        raw = raw.decode(encoding).encode()
    except LookupError:
        raise InputError(
            f"encoding must be a name such as utf-8 or cp1250, but is {quoted(encoding)}."
        ) from None
    except UnicodeError as error:
        row = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{origin}, row {row}: this is not text in {encoding}. "
            "Name its encoding with --encoding (in Python, encoding=), or save it as UTF-8."
        ) from None
    if b"\0" in raw:
        raise no_table
    raw = raw.replace(codecs.BOM_UTF8, b"").removesuffix(_DOS_END)
    raw = raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return raw, None if named else _GUESSES.get(encoding)


def _records(raw: bytes, delimiter: str, top: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row after the first `top` lines, with the line on which it ends."""
    lines: Iterator[str] = islice(io.TextIOWrapper(io.BytesIO(raw), "utf-8", errors="ignore"), top, None)
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        yield top + reader.line_num, row


def _layout(raw: bytes, request: Request, origin: str) -> _Layout:
    """By the delimiter under which a row shows most of the wanted names."""
    declared = _DECLARED.match(raw)
    layouts = []
    for delimiter in declared[1].decode("latin-1") if declared else _DELIMITERS:
        records: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):
            records.extend(islice(_records(raw[:_SAMPLE_BYTES], delimiter, bool(declared)), HEADER_ROWS))
        rows = [[_unguarded(cell) for cell in row] for _, row in records]
        if any(map(any, rows)):
            header = request.header(rows)
            names = header.names
            if names[0].startswith("#") and request.hits([names[0][1:], *names[1:]]) >= request.hits(names):
                # NumPy writes its header as a comment.
                names = [names[0][1:].strip(), *names[1:]][delimiter == " " and names[0] == "#" :]
            top = records[header.height - 1][0] if header.height else int(bool(declared))
            layouts.append(_Layout(delimiter, replace(header, names=names), top, rows[header.height :]))
    if not layouts:
        raise InputError(
            f"{origin} is empty, or is not a table. It needs a row of column names, and then data."
        )
    return max(
        layouts,
        key=lambda own: (
            request.hits(own.names),
            own.delimiter != " " and len(own.names) > 1,
            own.header.unnamed and len(own.names) > 1,
            -_misfits(own),
        ),
    )


def _misfits(layout: _Layout) -> int:
    return (
        sum(len(row) != len(layout.names) for row in layout.sample if any(row))
        if len(layout.names) > 1
        else 0
    )


def _unguarded(cell: str) -> str:
    return re.sub(_GUARD, r"\1\2", cell.strip(), flags=re.DOTALL)


def _regular(raw: bytes, layout: _Layout, places: list[int], lines: int) -> tuple[list[Values], Ints] | None:
    """By Arrow, if every line is one whole row."""
    if layout.delimiter == " " or f'{layout.delimiter} "'.encode() in raw:
        return None
    names = [str(place) for place in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=layout.top, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in places],
            ),
        )
    except pa.ArrowInvalid:
        return None
    return (table.columns, layout.top + 1 + np.arange(lines)) if len(table) == lines else None


def _irregular(
    raw: bytes, layout: _Layout, places: list[int], origin: str, notes: list[str]
) -> tuple[list[Values], Ints]:
    """By Python's reader, which takes ragged rows and says on which line each one is."""
    chunks: list[list[Values]] = [[] for _ in places]
    numbers = [np.zeros(0, dtype=np.int64)]
    short: list[int] = []
    rows = _evened(raw, layout, origin, short)
    while batch := list(islice(rows, max(1, _BATCH_ROWS * 8 // max(8, len(layout.names))))):
        numbers.append(np.array([number for number, _ in batch]))
        for own, place in zip(chunks, places, strict=True):
            own.append(pa.array([row[place] for _, row in batch], pa.string()))
    if short:
        notes.append(f"The last cells of {rows_named(short)} are not there, and were taken to be empty.")
    return [pa.chunked_array(own, pa.string()) for own in chunks], np.concatenate(numbers)


def _evened(raw: bytes, layout: _Layout, origin: str, short: list[int]) -> Iterator[tuple[int, list[str]]]:
    """Rows at least as wide as the header, each with its first line. Those that were padded go in `short`."""
    width, delimiter = len(layout.names), layout.delimiter
    shapes = Counter((len(row), _extent(row)) for row in layout.sample if any(row))
    # Rows that fit the header show how far the values reach, even if they are few.
    usual_length, usual_extent = max(
        shapes, key=lambda shape: (shape[0] == width, shapes[shape]), default=(width, width)
    )
    split_length = _split_length(layout)
    number = layout.top + 1
    unclosed = "a quotation mark opens here and is not closed. Close it or remove it."
    try:
        for last, row in _records(raw, delimiter, layout.top):
            if last > number and _swallows_rows(row, delimiter, width):
                raise InputError(f"{origin}, row {number}: {unclosed}")
            if len(row) == split_length and (split := _SPLIT_NUMBER.search(",".join(row))):
                raise InputError(
                    f"{origin}, row {number}: {quoted(split[0].strip(', '))} seems to be one number that its "
                    "comma cuts in two. Put quotes around such numbers, or leave out their commas."
                )
            if len(row) != width and any(map(str.strip, row)) and not row[0].startswith("#"):
                # A stray delimiter can push cells into an empty last column, and leave an empty surplus.
                room = width if len(row) == usual_length else min(width, usual_extent)
                if (len(row) > width and _extent(row) > room) or (delimiter == " " and _has_numbers(row)):
                    raise InputError(f"{origin}, row {number}: {_ragged(row, width, delimiter)}")
                if 1 < len(row) < width:
                    short.append(number)
            if len(row) < width:
                row = [" ".join(row)] if delimiter == " " else row
                row += [""] * (width - len(row))
            yield number, row
            number = last + 1
    except csv.Error:
        raise InputError(f"{origin}, row {number}: a cell is far too long, or {unclosed}") from None


def _split_length(layout: _Layout) -> int | None:
    """Where rows do not fit the header: the length of the longest, if they all end as 1,450 and 1,095 do."""
    lengths = {len(row) for row in layout.sample if any(row)}
    if layout.delimiter != "," or lengths <= {len(layout.names)}:
        return None
    ends = [_SPLIT_NUMBER.search(",".join(row)) for row in layout.sample if len(row) == max(lengths)]
    return max(lengths) if all(ends) and any(end and end[1].startswith("0") for end in ends) else None


def _extent(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell.strip()), default=0)


def _has_numbers(row: list[str]) -> bool:
    return any(cell.lstrip("+-.")[:1].isdecimal() for cell in row)


def _swallows_rows(row: list[str], delimiter: str, width: int) -> bool:
    """Whether a quoted cell holds what looks like a further row, and not a note of several lines."""
    lines = [line for line in delimiter.join(row).split("\n") if line]
    return len(lines) > 1 and all(line.count(delimiter) >= width - 1 for line in lines[:2])


def _ragged(row: list[str], width: int, delimiter: str) -> str:
    remedy = (
        "Write NA for a missing value, and put quotes around a value with a space in it."
        if delimiter == " "
        else f"Put quotes around any value with {delimiter!r} in it, or remove the surplus."
    )
    if delimiter == "," and (split := _SPLIT_NUMBER.search(",".join(row))):
        remedy = f"If {quoted(split[0].strip(', '))} is one number, put quotes around it. {remedy}"
    return f"it has {len(row)} cells, but the header has {width}. {remedy}"
