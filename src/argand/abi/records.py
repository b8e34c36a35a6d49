"""What the host knows, as records of 64-bit words. A library sees their addresses as ORT's opaque pointers.

One class serves three ways. Made from its fields, a record is a *description*, which `Placed` puts in memory
and `argand build` writes as C. `at` a number, it is a view of memory. `at` a `Var`, its fields are loads and
stores in the function that is being written.
"""

from __future__ import annotations

import ctypes
import enum
import zlib
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from argand.llvm.language import Pointer, Var
from argand.types.dtypes import INT64


class _Field:
    def __init__(self, place: int) -> None:
        self.place = place

    def __get__(self, record: Record, kind: type) -> Any:
        return record.words[self.place]

    def __set__(self, record: Record, value: Any) -> None:
        record.words[self.place] = value


class Record:
    """In a description a word is a number, or the address of bytes, an array, a record or a list of words."""

    TAG: ClassVar[int]
    FIELDS: ClassVar[tuple[str, ...]] = ("tag", "is_given")
    tag: Any
    """It comes first, where freeing the record overwrites it."""
    is_given: Any
    """Whether it is the library's to release. If not, it is lent."""
    address: Any
    words: Any

    def __init_subclass__(cls) -> None:
        cls.TAG, cls.FIELDS = zlib.crc32(cls.__name__.encode()) << 24, (*cls.FIELDS, *cls.__annotations__)
        for place, name in enumerate(cls.FIELDS):
            setattr(cls, name, _Field(place))

    def __init__(self, **fields: Any) -> None:
        self.words = [self.TAG, *[0] * (len(self.FIELDS) - 1)]
        for name, value in fields.items():
            self.words[self.FIELDS.index(name)] = value

    @classmethod
    def at(cls, address: Var | int) -> Self:
        record = object.__new__(cls)
        record.address, record.words = address, words_at(address, len(cls.FIELDS))
        return record


def words_at(address: Var | int, count: int = 0) -> Any:
    if isinstance(address, Var):
        return Pointer.at(address, INT64)
    return (ctypes.c_int64 * count).from_address(address)


class Placed:
    """A description in memory, which lasts as long as this does."""

    def __init__(self, description: Any) -> None:
        self._kept: list[Any] = []
        self.address = self._word(description)

    def _word(self, item: Any) -> int:
        if isinstance(item, bytes):
            item = np.frombuffer(item + b"\0", np.uint8).copy()
        elif isinstance(item, Record | Sequence):
            item = np.array([*map(self._word, item.words if isinstance(item, Record) else item)], INT64)
        elif not isinstance(item, np.ndarray):
            return int(item)
        self._kept.append(item)
        return item.ctypes.data


class Status(Record):
    code: Any
    message: Any
    next: Any


class Pairs(Record):
    """`OrtKeyValuePairs`, and `OrtSessionOptions`, whose pairs are the configuration entries."""

    count: Any
    keys: Any
    values: Any
    domain_count: Any
    domains: Any


class Domain(Record):
    """It is never freed, so that its name can be told after its release."""

    name: Any
    count: Any
    entries: Any


class Entry(Record):
    """An operator of a domain, as it was while it was certainly alive."""

    op: Any
    name: Any
    head: Any
    stack_bottom: Any


class MemoryInfo(Record):
    name: Any
    allocator_type: Any
    device_id: Any
    memory_type: Any


class Logger(Record):
    level: Any
    sink: Any
    """A function of the severity, the message, the file and the line. Without one, messages are printed."""


class Shape(Record):
    """`OrtTensorTypeAndShapeInfo`, and `OrtTypeInfo`. An open size is -1, and may have a name."""

    dtype: Any
    is_unranked: Any
    rank: Any
    sizes: Any
    names: Any


class Tensor(Shape):
    """An `OrtValue`."""

    count: Any
    data: Any
    """For strings, three words each: the address, the length, and whether the host must free it."""
    room: Any
    """Memory of its own, which it keeps from one shape to the next."""
    capacity: Any
    deleter: Any
    """A library's allocator, if the data are that one's to free."""


class AttributeKind(enum.IntEnum):
    """`OrtOpAttrType`. Each kind of list follows its kind of item."""

    UNDEFINED, INT, INTS, FLOAT, FLOATS, STRING, STRINGS, GRAPH, TENSOR = range(9)


class Attribute(Record):
    name: Any
    kind: Any
    count: Any
    data: Any
    """The items, with a null after each string; or a `Tensor`."""
    size: Any
    reads_unterminated: Any
    """Whether `ReadOpAttr` leaves the null off a single string, as newer headers expect."""
    shown: Any


class Port(Record):
    name: Any
    shape: Any
    constant: Any
    inferred: Any
    """While shapes are inferred: the copy that was lent of an input's, or what was said of an output's."""


class Node(Record):
    """`OrtKernelInfo`, and `OrtShapeInferContext`."""

    name: Any
    domain: Any
    op_type: Any
    since: Any
    input_count: Any
    inputs: Any
    output_count: Any
    outputs: Any
    attribute_count: Any
    attributes: Any
    entries: Any
    calls_built_in: Any
    """Whether its kernel has asked for one of Argand's own operators, which need Python."""


class Kernel(Record):
    """What a library made for one node."""

    op: Any
    node: Any
    state: Any


class Offer(Record):
    """An output that a kernel may make."""

    dtype: Any
    is_roomy: Any
    """Whether it has space for any dtype, so that a kernel which expects another stays inside it."""
    is_wanted: Any
    is_required: Any


class Usage(Record):
    """A node's types. An input's is 0 if it is left out, and so is the offer of an optional output."""

    input_count: Any
    dtypes: Any
    offer_count: Any
    offers: Any


class Frame(Record):
    """An `OrtKernelContext`. It serves one call at a time, and keeps the outputs of the last."""

    kernel: Any
    usage: Any
    inputs: Any
    outputs: Any
    """An output has no tag until the kernel makes it."""
    workspace: Any
    failure: Any
    replays: Any
    """Whether the next call is to give the last one's outcome again, and leave the kernel alone."""
