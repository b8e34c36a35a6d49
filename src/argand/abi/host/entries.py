"""The slots for a session's configuration entries, and for the pairs of strings that carry them."""

from __future__ import annotations

from argand.abi.host.writing import (
    Int,
    Text,
    allocated,
    appended,
    function,
    libc,
    need,
    new,
    passing_on,
    plain_slot,
    put_text,
    same_text,
    slot,
)
from argand.abi.records import Node, Pairs, words_at
from argand.llvm.language import Var, leave, loop, when


@function
def place_of(pairs: Pairs, key: Var) -> int:
    with loop(pairs.count) as at, when(same_text(words_at(pairs.keys)[at], key)):
        leave(at)
    return -1


@function
def add_pair(pairs: Pairs, key: Var, value: Var) -> None:
    copy = allocated(libc("strdup", value))
    with when((at := place_of(pairs, key)) < 0):
        pairs.keys = appended(pairs.keys, pairs.count, allocated(libc("strdup", key)))
        pairs.values = appended(pairs.values, pairs.count, copy)
        pairs.count += 1
    with when(at >= 0):
        libc("free", words_at(pairs.values)[at])
        words_at(pairs.values)[at] = copy


@function
def free_pairs(pairs: Pairs) -> None:
    for array in (pairs.keys, pairs.values):
        with loop(pairs.count) as at:
            libc("free", words_at(array)[at])
        libc("free", array)


def copied(pairs: Pairs) -> Pairs:
    copy = new(Pairs)
    with loop(pairs.count) as at:
        passing_on(add_pair(copy, words_at(pairs.keys)[at], words_at(pairs.values)[at]))
    return copy


@slot
def HasSessionConfigEntry(options: Pairs, key: Text) -> Int:
    return place_of(options, key) >= 0


@slot
def GetSessionConfigEntry(options: Pairs, key: Text, out: Var, size: Var) -> None:
    need((at := place_of(options, key)) >= 0, "the options have no entry '%s'", key)
    put_text(words_at(options.values)[at], out, size)


@slot
def AddSessionConfigEntry(options: Pairs, key: Text, value: Text) -> None:
    passing_on(add_pair(options, key, value))


@slot
def GetSessionOptionsConfigEntries(options: Pairs) -> Pairs:
    return copied(options)


@slot
def KernelInfo_GetConfigEntries(info: Node) -> Pairs:
    return copied(Pairs.at(info.entries))


@plain_slot
def CreateKeyValuePairs(out: Text) -> None:
    words_at(out)[0] = new(Pairs).address


@plain_slot
def AddKeyValuePair(pairs: Pairs, key: Text, value: Text) -> None:
    with when(libc("strlen", key).differs(0)):
        add_pair(pairs, key, value)


@plain_slot
def RemoveKeyValuePair(pairs: Pairs, key: Text) -> None:
    with when((at := place_of(pairs, key)) >= 0):
        pairs.count -= 1
        for array in (pairs.keys, pairs.values):
            libc("free", words_at(array)[at])
            libc("memmove", array + 8 * at, array + 8 * at + 8, 8 * (pairs.count - at))


@plain_slot
def GetKeyValue(pairs: Pairs, key: Text) -> Var:
    need((at := place_of(pairs, key)) >= 0, "")
    return words_at(pairs.values)[at]


@plain_slot
def GetKeyValuePairs(pairs: Pairs, keys: Text, values: Text, count: Text) -> None:
    words_at(keys)[0], words_at(values)[0], words_at(count)[0] = pairs.keys, pairs.values, pairs.count
