"""Operators on strings, and the counting of n-grams."""

import functools
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from argand.ops.annotations import NodeInfo, Tensor
from argand.ops.domains import standard
from argand.ops.framework.prepared import prepared
from argand.types import dtypes

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}


@functools.lru_cache(maxsize=256)
def compiled_pattern(pattern: str) -> re.Pattern[str]:
    """A pattern in RE2's syntax, where `\\w`, `\\d` and `\\b` know only ASCII."""
    translated = re.sub(r"\[:(\w+):\]", lambda found: _POSIX_CLASSES.get(found[1], found[0]), pattern)
    try:
        return re.compile(translated, re.ASCII)
    except re.error as error:
        raise ValueError(f"pattern {pattern!r} is not one that Python's `re` takes: {error}") from None


def padded_rows(rows: Sequence[Sequence[str]], shape: tuple[int, ...], fill: str) -> Tensor:
    """A list of strings for each element of `shape`, along a new last axis as long as the longest."""
    width = max(map(len, rows), default=0)
    items = [[*row, *[fill] * (width - len(row))] for row in rows]
    return np.array(items, dtypes.STRING).reshape(*shape, width)


@standard.op(since=20)
def StringConcat(x: Tensor[str], y: Tensor[str]) -> Tensor[str]:
    return np.asarray(np.add(x, y), dtypes.STRING)


@standard.op(since=20)
def RegexFullMatch(x: Tensor[str], *, pattern: str = "") -> Tensor[np.bool_]:
    matches = compiled_pattern(pattern).fullmatch
    return np.array([matches(text) is not None for text in x.flat], np.bool_).reshape(x.shape)


@standard.op(since=20)
def StringSplit(
    x: Tensor[str], *, delimiter: str = "", maxsplit: int = -1
) -> tuple[Tensor[str], Tensor[np.int64]]:
    rows: list[list[str]] = [
        (text if delimiter else text.strip()).split(delimiter or None, maxsplit) if text else []
        for text in x.flat
    ]
    return padded_rows(rows, x.shape, ""), np.array([len(row) for row in rows], np.int64).reshape(x.shape)


@standard.op(since=10)
def StringNormalizer(
    x: Tensor[str],
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"] = "NONE",
    is_case_sensitive: bool = False,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> Tensor[str]:
    """Case follows Unicode's own rules, whatever the locale."""
    if x.ndim == 0 or x.shape[:-1] not in ((), (1,)):
        raise ValueError("the input should have the shape [count] or [1, count]")
    key = str if is_case_sensitive else str.lower
    change: Any = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}[case_change_action]
    dropped = set(map(key, stopwords))
    kept = [change(text) for text in x.flat if key(text) not in dropped]
    return np.array(kept or [""], dtypes.STRING).reshape(*x.shape[:-1], -1)


class _Ngrams:
    """A trie of n-grams. An edge is the number `state * len(words) + word`, and its place is a state."""

    def __init__(self, pool: Sequence[Any], starts: Sequence[int]) -> None:
        self.words = {word: at for at, word in enumerate(dict.fromkeys(pool))}
        edges: dict[int, int] = {}
        ends = []
        for length, (start, stop) in enumerate(zip(starts, [*starts[1:], len(pool)]), 1):
            if not 0 <= start <= stop <= len(pool) or (stop - start) % length:
                raise ValueError("ngram_counts does not divide the pool into whole n-grams")
            for first in range(start, stop, length):
                state = 0
                for word in pool[first : first + length]:
                    state = edges.setdefault(state * len(self.words) + self.words[word], len(edges) + 1)
                ends.append(state)
        self.count = len(ends)
        self.edges, self.targets = np.array([*sorted(edges.items()), (np.iinfo(np.int64).max, -1)]).T
        self.numbers = np.full(len(edges) + 2, -1)
        """For each state, which n-gram of the pool ends there. The last is for the dead state, -1."""
        self.numbers[ends] = np.arange(len(ends))

    def follow(self, states: Tensor, words: Tensor) -> Tensor:
        edges = states * len(self.words) + words
        places = np.searchsorted(self.edges, edges)
        return np.where((self.edges[places] == edges) & (words >= 0), self.targets[places], -1)


@standard.op(since=9)
def TfIdfVectorizer(
    x: Tensor[str | np.int32 | np.int64],
    *,
    node: NodeInfo,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: Literal["TF", "IDF", "TFIDF"],
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor[np.float32]:
    pool = pool_strings if x.dtype == dtypes.STRING else pool_int64s
    if x.ndim > 2 or not pool:
        raise ValueError("the input should be a vector or a matrix, and of the pool's type")
    trie, columns, factors = prepared(
        node, lambda: (_Ngrams(pool, ngram_counts), np.array(ngram_indexes), np.array(weights, np.float32))
    )
    if len(columns) != trie.count or columns.min() < 0 or len(factors) not in (0, trie.count):
        raise ValueError(f"ngram_indexes and weights need one entry for each of the {trie.count} n-grams")
    words = np.array([trie.words.get(word, -1) for word in x.ravel().tolist()], np.int64)
    words = words.reshape(np.atleast_2d(x).shape)
    counts = np.zeros((len(words), columns.max() + 1), np.float32)
    for stride in range(1, min(max_skip_count + 1, np.size(words, -1)) + 1):
        states = np.zeros_like(words)
        for length in range(1, min(max_gram_length, len(ngram_counts)) + 1):
            following = words[:, (length - 1) * stride :]
            states = trie.follow(states[:, : following.shape[1]], following)
            if length >= min_gram_length and (length > 1 or stride == 1):
                found = trie.numbers[states]
                np.add.at(counts, (np.nonzero(found >= 0)[0], columns[found[found >= 0]]), 1)
    if mode == "IDF":
        counts = np.minimum(counts, 1)
    if mode != "TF" and len(factors):
        counts[:, columns] *= factors
    return counts if x.ndim == 2 else counts[0]
