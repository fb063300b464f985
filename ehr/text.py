"""Bytes to text, where nothing names the character set."""

from pathlib import Path

from bs4.dammit import UnicodeDammit

from protocall.domain.errors import InputError

LARGEST_FILE = 2**30


def decode(content: bytes) -> str:
    """By its byte-order mark, else as UTF-8, else as Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise InputError(f"{path} is over the limit of {LARGEST_FILE} bytes. Split it.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
