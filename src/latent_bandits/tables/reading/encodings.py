"""Text in any common encoding, as UTF-8."""

import codecs

from latent_bandits.base.errors import InputError
from latent_bandits.base.formatting import quoted

# UTF-32 comes first, since its mark starts like that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_REMEDY = "Name its encoding with --encoding (in Python, encoding=), or save it as UTF-8."


def as_utf8(raw: bytes, encoding: str | None, origin: str, notes: list[str]) -> bytes:
    """With "\\n" for every line end, and without byte-order marks."""
    encoding = encoding or _evident(raw)
    if encoding is not None:
        raw = _recoded(raw, encoding, origin)
    elif not raw.isascii():
        try:
            raw.decode()
        except UnicodeDecodeError:
            raw = _recoded(raw, "windows-1252", origin)
            notes.append(
                "The file is not UTF-8 and was read as Windows-1252. If names look wrong, use --encoding."
            )
    if b"\0" in raw:
        raise InputError(f"{origin} is not a table that can be read. Save it as CSV, TSV, xlsx or Parquet.")
    raw = raw.replace(codecs.BOM_UTF8, b"").removesuffix(b"\x1a")
    return raw.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _evident(raw: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if raw.startswith(mark):
            return encoding
    start = raw[:1000]
    for half, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if half.count(0) > len(half) / 2:
            return encoding
    return None


def _recoded(raw: bytes, encoding: str, origin: str) -> bytes:
    try:
        return raw.decode(encoding).encode()
    except LookupError:
        raise InputError(
            f"encoding must be a name such as utf-8 or cp1250, but is {quoted(encoding)}."
        ) from None
    except UnicodeError as error:
        row = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{origin}, row {row}: this is not text in {encoding}. {_REMEDY}") from None
