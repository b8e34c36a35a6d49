"""The operators that skl2onnx takes from com.microsoft."""

import re
import struct
from collections.abc import Sequence
from typing import Literal, TypeVar

import numpy as np

from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import formula, namespace
from argand.ops.standard.text import compiled_pattern, padded_rows

Hash = TypeVar("Hash", np.int32, np.uint32)

_WORD = 0xFFFFFFFF


@formula
@microsoft.op
def CDist(
    a: Tensor[Float], b: Tensor[Float], *, metric: Literal["sqeuclidean", "euclidean"] = "sqeuclidean"
) -> Tensor[Float]:
    xp = namespace(a)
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
        found = [token for token in found if len(token) >= max(mincharnum, 1)]
        return ["\x02", *found, "\x03"] if mark else found

    return padded_rows([tokens(text) for text in x.flat], x.shape, pad_value)


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _WORD


def _scrambled(word: int) -> int:
    return _rotated(word * 0xCC9E2D51 & _WORD, 15) * 0x1B873593 & _WORD


def _murmur(key: bytes, state: int) -> int:
    whole = len(key) // 4 * 4
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        state = (_rotated(state ^ _scrambled(word), 13) * 5 + 0xE6546B64) & _WORD
    state ^= _scrambled(int.from_bytes(key[whole:], "little")) ^ len(key)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state = (state ^ state >> shift) * factor & _WORD
    return state ^ state >> 16


@microsoft.op
def MurmurHash3(x: Tensor[str | np.number], *, positive: bool = True, seed: int = 0) -> Tensor[Hash]:
    keys = (item.encode() if isinstance(item, str) else item.tobytes() for item in x.flat)
    hashes = np.array([_murmur(key, seed & _WORD) for key in keys], np.uint32).reshape(x.shape)
    return hashes if positive else hashes.view(np.int32)
