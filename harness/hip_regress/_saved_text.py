"""Turns what people have saved into text, whatever its encoding and compression."""

import gzip
import io

_NOT_ASCII = bytes(range(128, 256))


def as_text(data: bytes) -> str:
    return _decoded(data)[0].removeprefix("\ufeff")


def open_text(file: io.BufferedReader) -> io.TextIOWrapper:
    """For a file of any size, whose beginning tells its encoding. It may be gzipped."""
    # xopen would choose by itself, but it drops the end of a gzip file that was cut off.
    data = gzip.open(file) if file.peek().startswith(b"\x1f\x8b") else file  # noqa: SIM115
    # What we peek at may end in the middle of a character.
    _, encoding = _decoded(data.peek(io.DEFAULT_BUFFER_SIZE).rstrip(_NOT_ASCII))
    return io.TextIOWrapper(data, encoding, errors="replace")


def _decoded(data: bytes) -> tuple[str, str]:
    """UTF-16 by its byte-order mark, or else UTF-8 if it fits, or else Windows-1252."""
    from ftfy import guess_bytes  # Most commands read no such file, and are spared its import.

    return guess_bytes(data)
