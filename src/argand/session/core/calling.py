"""A model's own call: nested and complex arguments to flat inputs, and flat outputs to its result.

A signature is turned into a tree of small functions once, so that a call does no more than it must.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.model.signature import (
    Constant,
    Group,
    Ignored,
    Key,
    Leaf,
    Signature,
    Tree,
    entries_of,
    join,
    leaves,
)
from argand.session.core.feeds import FLATTENED, check_unread, did_you_mean, listed
from argand.session.core.ports import Port
from argand.types import dtypes, tensors
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument, InvalidGraph
from argand.types.specs import OptionalSpec, TensorSpec, dtype_of

Reader: TypeAlias = Callable[[Any, list[Any]], None]
"""Puts the tensors of an argument in their places among a route's inputs."""

Builder: TypeAlias = Callable[[Sequence[Any]], Any]
"""Makes part of a result from a route's outputs."""


class Caller:
    def __init__(self, signature: Signature, ports: Sequence[Port], outputs: Sequence[str]) -> None:
        self._ports = ports
        self._places = {port.name: at for at, port in enumerate(ports)}
        self._positional = tuple(signature.positional)
        self._arguments = arguments = signature.arguments
        self._readers = {str(name): self._reader(tree, str(name)) for name, tree in arguments.entries.items()}
        self._in_order = [
            (*self._shortcut(tree), self._readers[name]) for name, tree in signature.positional.items()
        ]
        self._complete = all(self._may_be_left_out(tree) for tree in signature.keyword.values())
        self.result = _builder(signature.result, outputs)

    def place(self, args: Sequence[Any], kwargs: Mapping[str, Any], values: list[Any]) -> None:
        """Put the tensors of a call in their places among the route's inputs."""
        if len(args) == len(self._in_order) and self._complete and not kwargs:
            for (at, takes, read), argument in zip(self._in_order, args):
                if takes and takes(argument):
                    values[at] = argument
                else:
                    read(argument, values)
            return
        if len(args) > len(self._positional):
            raise InvalidArgument(f"the call has {len(args)} arguments. {self._usage()}")
        given = dict(zip(self._positional, args))
        if twice := given.keys() & kwargs.keys():
            raise InvalidArgument(f"argument {twice.pop()!r} is given twice")
        given |= kwargs
        for name, argument in given.items():
            if name not in self._readers:
                cure = f". {FLATTENED}" if isinstance(argument, Mapping) and self._is_flat() else ""
                raise InvalidArgument(
                    f"there is no argument {name!r}.{did_you_mean(name, self._readers)} {self._usage()}{cure}"
                )
            self._readers[name](argument, values)
        if missing := self._missing(self._arguments, given):
            raise InvalidArgument(f"argument {missing[0]!r} is missing. {self._usage()}")

    def _shortcut(self, tree: Tree) -> tuple[int, Callable[[Any], bool] | None]:
        """The place of a real tensor, and the test that lets an array go straight there."""
        if isinstance(tree, Leaf) and not tree.complex:
            return self._place_of(tree), self._ports[self._place_of(tree)].takes
        return 0, None

    def _reader(self, tree: Tree, path: str) -> Reader:
        if isinstance(tree, Group):
            return self._group_reader(tree, path)
        if isinstance(tree, Leaf):
            return self._complex_reader(tree) if tree.complex else self._leaf_reader(tree)
        return lambda value, _: check_unread(path, tree, value)

    def _leaf_reader(self, leaf: Leaf) -> Reader:
        at = self._place_of(leaf)
        port = self._ports[at]

        def read(value: Any, values: list[Any]) -> None:
            if type(value) is dict and isinstance(port.spec, TensorSpec):
                cure = f". {FLATTENED}" if self._is_flat() else ""
                if value and value.keys() <= self._places.keys():
                    cure = ". To give inputs by name in a dict, use .run(None, feeds)"
                raise InvalidArgument(f"input {port} is a tensor, and is given a dict. {self._usage()}{cure}")
            values[at] = port.admitted(value)

        return read

    def _complex_reader(self, leaf: Leaf) -> Reader:
        at = self._place_of(leaf)
        admit = complex_admitter(self._ports[at])

        def read(value: Any, values: list[Any]) -> None:
            values[at] = admit(value)

        return read

    def _group_reader(self, group: Group, path: str) -> Reader:
        readers = {
            key: (*self._shortcut(tree), self._reader(tree, join(path, key)))
            for key, tree in group.entries.items()
        }
        keys = readers.keys()

        def read(value: Any, values: list[Any]) -> None:
            if type(value) is not dict or value.keys() != keys:
                value = self._entries(group, path, value)
            for key, entry in value.items():
                at, takes, read_entry = readers[key]
                if takes and takes(entry):
                    values[at] = entry
                else:
                    read_entry(entry, values)

        return read

    def _entries(self, group: Group, path: str, value: Any) -> Mapping[Key, Any]:
        """An argument's entries by the group's keys. Any container serves, and a plain tuple a named one."""
        container = entries_of(value)
        ordered = group.kind in ("list", "tuple", "namedtuple")
        if not container or (container[0] in ("list", "tuple") and not ordered):
            raise InvalidArgument(
                f"argument {path!r} is {self._shown(group)}, and is given {tensors.described(value)}"
            )
        kind, entries = container
        if kind in ("list", "tuple") or (kind == "namedtuple" and group.kind in ("list", "tuple")):
            keys = [*group.entries, *range(len(group.entries), len(entries))]
            entries = dict(zip(keys, entries.values()))
        for key in entries:
            if key not in group.entries:
                raise InvalidArgument(
                    f"there is no entry {join(path, key)!r}.{did_you_mean(key, group.entries)} "
                    f"{path!r} is {self._shown(group)}"
                )
        if missing := self._missing(group, entries):
            raise InvalidArgument(
                f"entry {join(path, missing[0])!r} is missing. {path!r} is {self._shown(group)}"
            )
        return entries

    def _missing(self, group: Group, given: Mapping[Any, Any]) -> list[Key]:
        return [
            key for key, tree in group.entries.items() if key not in given and not self._may_be_left_out(tree)
        ]

    def _may_be_left_out(self, tree: Tree) -> bool:
        return all(isinstance(self._ports[self._place_of(leaf)].spec, OptionalSpec) for leaf in leaves(tree))

    def _place_of(self, leaf: Leaf) -> int:
        if leaf.name not in self._places:
            raise InvalidGraph(f"the model's signature has {leaf.name!r} as an argument, and it is a weight")
        return self._places[leaf.name]

    def _is_flat(self) -> bool:
        return all(isinstance(tree, Leaf) for tree in self._arguments.entries.values())

    def _usage(self) -> str:
        shown = listed(f"{name!r} ({self._shown(tree)})" for name, tree in self._arguments.entries.items())
        return f"The arguments are {shown or 'none'}"

    def _shown(self, tree: Tree) -> str:
        if isinstance(tree, Leaf):
            port = self._ports[self._place_of(tree)]
            return str(_complex_spec(port) if tree.complex else port.spec or "any type")
        if not isinstance(tree, Group):
            return "unused" if isinstance(tree, Ignored) else repr(tree.value)
        if tree.kind in ("list", "tuple"):
            return f"[{listed(map(self._shown, tree.entries.values()))}]"
        return f"{{{listed(f'{key!r}: {self._shown(entry)}' for key, entry in tree.entries.items())}}}"


def _complex_spec(port: Port) -> TensorSpec:
    spec = port.spec
    if (
        not isinstance(spec, TensorSpec)
        or spec.dtype is None
        or not spec.shape
        or not dtypes.is_float(spec.dtype)
    ):
        raise InvalidGraph(f"the model's signature says that input {port} is complex, and it cannot be")
    return TensorSpec(np.result_type(dtypes.widened(spec.dtype), np.complex64), spec.shape[:-1])


def complex_admitter(port: Port) -> Callable[[Any], Any]:
    """What checks a complex tensor, and gives the pairs of floats that the port takes."""
    logical = Port(port.name, _complex_spec(port), port.takes_tensors)
    real = dtype_of(port.spec)
    return lambda value: tensors.view_as_real(logical.admitted(value), real)


def as_complex(pairs: Array) -> Array:
    """Floats with a last axis of 2, as complex numbers."""
    if pairs.shape[-1:] != (2,):
        raise InvalidGraph(f"the model's signature says that a {tensors.described(pairs)} is complex")
    return tensors.view_as_complex(pairs)


def _builder(tree: Tree, outputs: Sequence[str]) -> Builder:
    if isinstance(tree, Leaf):
        at = outputs.index(tree.name)
        return (lambda results: as_complex(results[at])) if tree.complex else operator.itemgetter(at)
    if not isinstance(tree, Group):
        value = tree.value if isinstance(tree, Constant) else None
        return lambda _: value
    builders = {key: _builder(entry, outputs) for key, entry in tree.entries.items()}
    items, parts = list(builders.items()), list(builders.values())
    if tree.kind == "dict":
        return lambda results: {key: build(results) for key, build in items}
    if tree.kind == "list":
        return lambda results: [build(results) for build in parts]
    if tree.kind == "tuple":
        if len(parts) > 1 and all(isinstance(x, Leaf) and not x.complex for x in tree.entries.values()):
            return operator.itemgetter(*(outputs.index(leaf.name) for leaf in leaves(tree)))
        return lambda results: tuple([build(results) for build in parts])
    record = _record_type(tree.kind, tree.type_name, tuple(map(str, builders)))
    return lambda results: record(*[build(results) for build in parts])


@functools.cache
def _record_type(kind: str, name: str, fields: tuple[str, ...]) -> Any:
    """A class like the one that the module returned. The original is never imported."""
    named_tuple = functools.partial(collections.namedtuple, rename=True)
    record: Any = (named_tuple if kind == "namedtuple" else dataclasses.make_dataclass)(name, fields)
    record.__reduce__ = lambda self: (_record, (kind, name, fields, _values_of(self)))
    return record


def _values_of(record: Any) -> list[Any]:
    container = entries_of(record)
    return list(container[1].values()) if container else []


def _record(kind: str, name: str, fields: tuple[str, ...], values: Sequence[Any]) -> Any:
    return _record_type(kind, name, fields)(*values)
