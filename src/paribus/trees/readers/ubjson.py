"""Picking values out of Universal Binary JSON, XGBoost's format, without decoding all of it.

XGBoost's text JSON takes five to seven times as long, which would show in every job on its trees.
"""

from typing import Any

import numpy as np

_NUMBERS = {
    ord(marker): np.dtype(f">{code}")
    for marker, code in zip("iUIlLdD", ("i1", "u1", "i2", "i4", "i8", "f4", "f8"), strict=True)
}


def first(document: bytes, key: str) -> Any:
    """The first array or object stored under a key, or None if there is none."""
    found = (document.find(_spelled(key) + opening) for opening in (b"[", b"{"))
    at = next((at for at in found if at >= 0), None)
    return None if at is None else _value(document, at + len(_spelled(key)))[0]


def joined(document: bytes, key: str) -> tuple[np.ndarray, list[int]]:
    """All the typed arrays stored under a key, end to end, and the length of each."""
    opening, parts, lengths = _spelled(key) + b"[$", [], []
    at = document.find(opening)
    dtype = _NUMBERS[document[at + len(opening)]] if at >= 0 else np.dtype(int)
    while at >= 0:
        length, at = _integer(document, at + len(opening) + 2)
        stop = at + length * dtype.itemsize
        parts.append(document[at:stop])
        lengths.append(length)
        at = document.find(opening, stop)
    return np.frombuffer(b"".join(parts), dtype).astype(
        float if dtype.kind == "f" else int
    ), lengths


def _spelled(key: str) -> bytes:
    """A key after the last byte of its length."""
    return bytes([len(key)]) + key.encode()


def _integer(document: bytes, at: int) -> tuple[int, int]:
    stop = at + 1 + _NUMBERS[document[at]].itemsize
    return int.from_bytes(document[at + 1 : stop]), stop


def _text(document: bytes, at: int) -> tuple[str, int]:
    length, at = _integer(document, at)
    return document[at : at + length].decode(), at + length


def _value(document: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at a position, and the position after it."""
    marker, at = document[at], at + 1
    if marker in _NUMBERS:
        dtype = _NUMBERS[marker]
        return np.frombuffer(document, dtype, 1, at).item(), at + dtype.itemsize
    if marker == ord("S"):
        return _text(document, at)
    if marker == ord("{"):
        entries = {}
        while document[at] != ord("}"):
            key, at = _text(document, at)
            entries[key], at = _value(document, at)
        return entries, at + 1
    if document[at - 1 : at + 1] == b"[$":
        dtype = _NUMBERS[document[at + 1]]
        length, at = _integer(document, at + 3)
        return np.frombuffer(document, dtype, length, at), at + length * dtype.itemsize
    if document[at - 1 : at + 1] != b"[#":
        raise ValueError(f"unknown UBJSON marker {chr(marker)!r}")
    length, at = _integer(document, at + 1)
    items = []
    for _ in range(length):
        item, at = _value(document, at)
        items.append(item)
    return items, at
