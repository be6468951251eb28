"""Text from a file's bytes, as editors and spreadsheets save them."""

import json
import logging
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from bs4 import UnicodeDammit

LAST_RESORT = "latin-1"  # it reads any bytes, so the library never comes to its guess, which misreads short lists of names

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns of every empty file


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str


def decode(data: bytes, declared: Sequence[str] = ()) -> Decoded:
    """The first that fits of Unicode, the declared encodings, Windows-1252 and Latin-1."""
    found = UnicodeDammit(data, user_encodings=[_unicode_form(data), *declared, "cp1252", LAST_RESORT])
    return Decoded(found.unicode_markup or "", found.original_encoding or LAST_RESORT)


def _unicode_form(data: bytes) -> str:
    """The library knows UTF-16 only by its mark. JSON's rule needs none, but holds only for Latin letters."""
    start = data[:512]
    samples = [start[at : at + 2] for at in range(0, len(start), 2)] if b"\0" in start else [start]
    return statistics.mode(map(json.detect_encoding, samples))
