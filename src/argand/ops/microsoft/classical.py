"""The operators that skl2onnx takes from com.microsoft."""

import re
from collections.abc import Sequence
from typing import Literal, TypeVar

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.standard.text import compiled_pattern, padded_rows
from argand.types import dtypes

Hash = TypeVar("Hash", np.int32, np.uint32)


@microsoft.formula
def CDist(
    a: Tensor[Float], b: Tensor[Float], *, metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean"
) -> Tensor[Float]:
    xp.require(a.ndim == b.ndim == 2, "both inputs should be matrices")
    left, right = xp.cast(a, np.float64), xp.transpose(xp.cast(b, np.float64), [1, 0])
    lengths = xp.reduce("add", left * left, 1, keepdims=True) + xp.reduce("add", right * right, 0)
    squares = xp.maximum(lengths - 2 * (left @ right), 0)
    return xp.cast(xp.sqrt(squares) if metric == "euclidean" else squares, a.dtype)


def _between(pattern: re.Pattern[str], text: str) -> list[str]:
    return pattern.split(text)[:: pattern.groups + 1]


@microsoft.op
def Tokenizer(
    x: Tensor[str],
    *,
    mark: bool,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> Tensor[str]:
    if bool(separators) == bool(tokenexp):
        raise ValueError("it needs either separators or tokenexp")

    def tokens(text: str) -> list[str]:
        found = [match[0] for match in compiled_pattern(tokenexp).finditer(text)] if tokenexp else [text]
        for separator in separators:
            found = [part for token in found for part in _between(compiled_pattern(separator), token)]
        return [token for token in found if len(token) >= max(mincharnum, 1)]

    rows = [tokens(text) for text in x.flat]
    if mark and any(rows):  # If no text has a token, ORT gives no marks either.
        rows = [["\x02", *row, "\x03"] for row in rows]
    return padded_rows(rows, x.shape, pad_value)


def _rotated(words: Tensor, bits: int) -> Tensor:
    return words << bits | words >> (32 - bits)


def _murmur(keys: Tensor, seed: int) -> Tensor:
    """The hash of each row of bytes."""
    length = keys.shape[1]
    words = np.pad(keys, [(0, 0), (0, 4 - length % 4)]).view("<u4")
    *whole, tail = (_rotated(words * 0xCC9E2D51, 15) * 0x1B873593).T
    state = np.full(len(keys), seed % 2**32, np.uint32)
    for word in whole:
        state = _rotated(state ^ word, 13) * 5 + 0xE6546B64
    state ^= tail ^ length
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state = (state ^ state >> shift) * factor
    return state ^ state >> 16


def _murmur_of_text(texts: Tensor, seed: int) -> Tensor:
    encoded = np.array([text.encode() for text in texts], object)
    lengths, hashes = np.fromiter(map(len, encoded), np.int64), np.empty(len(texts), np.uint32)
    for length in np.unique(lengths):
        (alike,) = np.nonzero(lengths == length)
        hashes[alike] = _murmur(
            np.frombuffer(b"".join(encoded[alike]), np.uint8).reshape(len(alike), length), seed
        )
    return hashes


@microsoft.op
def MurmurHash3(x: Tensor[str | np.number], *, positive: bool = True, seed: int = 0) -> Tensor[Hash]:
    keys = x.flatten()
    if x.dtype == dtypes.STRING:
        hashes = _murmur_of_text(keys, seed)
    else:
        hashes = _murmur(keys.view(np.uint8).reshape(x.size, x.itemsize), seed)
    return hashes.reshape(x.shape).view(np.uint32 if positive else np.int32)
