"""Reads text files as editors and spreadsheets save them."""

import codecs
import difflib
from collections.abc import Iterable
from pathlib import Path

from edgekit.runtime.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    start = data[:256]
    if start.count(0) > len(start) // 4:
        return ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    return ["utf-8-sig", "cp1252"]


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8, UTF-16 or Windows-1252 file, with ``\\n`` for every line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(min(max_bytes, path.stat().st_size or max_bytes) + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from error
    if len(data) > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes:,} bytes. Is it the right file?")
    for encoding in _encodings(data):
        try:
            text = data.decode(encoding).rstrip("\x1a")
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a text file. Check the path, or save it as UTF-8.")


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    choices = list(known)
    if near := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {near[0]}?"
    return f"Use one of: {', '.join(choices)}."
