"""A model's signature: how its flat inputs and outputs make up a nested call, and which of them are state.

It is kept in the model's metadata as JSON. Reading builds plain data, and imports or evaluates nothing.
"""

from __future__ import annotations

import base64
import json
import keyword
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from argand.model.graph import Graph, Model
from argand.types import dtypes, limits
from argand.types.arrays import Array
from argand.types.errors import InvalidGraph, Unsupported

METADATA_KEY = "argand.signature"
FORMAT = 1

Kind: TypeAlias = Literal["dict", "list", "tuple", "namedtuple", "dataclass"]
Key: TypeAlias = str | int


@dataclass(frozen=True)
class Leaf:
    """One input or output of the graph."""

    name: str
    complex: bool = False
    """Whether it is a complex tensor, which the graph holds as floats with a last axis of 2."""


@dataclass(frozen=True)
class Constant:
    """A value that was fixed at export. A call may leave it out, but may not give another."""

    value: bool | int | float | str | None = None


@dataclass(frozen=True)
class Ignored:
    """An argument that the model does not read. A call may give anything, or leave it out."""


@dataclass(frozen=True)
class Group:
    """A container. The keys of a list or a tuple are 0, 1, 2 and so on."""

    kind: Kind
    entries: Mapping[Key, Tree]
    type_name: str = ""
    """The name of a named tuple's or a dataclass's class."""


Tree: TypeAlias = Leaf | Constant | Ignored | Group


@dataclass(frozen=True, eq=False)
class StatePair:
    """An output that feeds an input at the next step."""

    input: str
    output: str
    initial: Array | None = None
    """The first value, as the graph's input takes it. `None` is zero."""
    complex: bool = False
    """Of a buffer, which has no `Leaf` to say so."""


@dataclass(frozen=True)
class Signature:
    """Arguments are listed by their parameters' names. A module's buffer is state, but not an argument."""

    positional: Mapping[str, Tree] = field(default_factory=dict)
    keyword: Mapping[str, Tree] = field(default_factory=dict)
    result: Tree = field(default_factory=Constant)
    state: tuple[StatePair, ...] = ()

    @property
    def arguments(self) -> Group:
        """Every argument, as a dict by parameter."""
        return Group("dict", dict([*self.positional.items(), *self.keyword.items()]))

    @property
    def buffers(self) -> list[StatePair]:
        """The state that no argument gives."""
        given = {leaf.name for leaf in leaves(self.arguments)}
        return [pair for pair in self.state if pair.input not in given]


def join(path: str, key: Key) -> str:
    """The flat name of a container's entry: `state.h`, `layers.0`."""
    return f"{path}.{key}" if path else str(key)


def entries_of(value: Any) -> tuple[Kind, Mapping[Key, Any]] | None:
    """The kind and the contents of a container."""
    if isinstance(value, Mapping):
        return "dict", value
    if is_dataclass(value) and not isinstance(value, type):
        return "dataclass", {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, tuple) and (
        names := getattr(value, "_fields", getattr(value, "__match_args__", ()))
    ):
        return "namedtuple", dict(zip(names, value))
    if isinstance(value, tuple | list):
        return "tuple" if isinstance(value, tuple) else "list", dict(enumerate(value))
    return None


def subtrees(tree: Tree, path: str = "") -> Iterator[tuple[str, Tree]]:
    """A tree and all that it holds, outermost first, with their paths."""
    yield path, tree
    if isinstance(tree, Group):
        for key, entry in tree.entries.items():
            yield from subtrees(entry, join(path, key))


def leaves(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    elif isinstance(tree, Group):
        for entry in tree.entries.values():
            yield from leaves(entry)


def map_leaves(tree: Tree, change: Callable[[Leaf], Leaf]) -> Tree:
    if isinstance(tree, Group):
        return replace(tree, entries={key: map_leaves(entry, change) for key, entry in tree.entries.items()})
    return change(tree) if isinstance(tree, Leaf) else tree


def flat_signature(graph: Graph) -> Signature:
    """What a file without one is taken to have: an argument for each input, and a tuple of the outputs."""
    outputs = [Leaf(name) for name in graph.outputs]
    result = outputs[0] if len(outputs) == 1 else Group("tuple", dict(enumerate(outputs)))
    return Signature({name: Leaf(name) for name in graph.required}, {}, result)


def with_signature(model: Model, signature: Signature) -> Model:
    check_signature(signature, model.graph)
    return replace(model, metadata={**model.metadata, METADATA_KEY: dump_signature(signature)})


def signature_of(model: Model) -> Signature | None:
    """The signature in a model's metadata, checked against its graph."""
    if METADATA_KEY not in model.metadata:
        return None
    signature = load_signature(model.metadata[METADATA_KEY])
    check_signature(signature, model.graph)
    return signature


def check_signature(signature: Signature, graph: Graph) -> None:
    """Raise `InvalidGraph` unless the signature names only what the graph has, and can feed every input."""
    fed = [leaf.name for leaf in leaves(signature.arguments)]
    carried = [pair.input for pair in signature.state]
    read = [leaf.name for leaf in leaves(signature.result)] + [pair.output for pair in signature.state]
    faults = {
        "names {!r}, which is not an input": [name for name in fed + carried if name not in graph.inputs],
        "names {!r}, which is not an output": [name for name in read if name not in graph.outputs],
        "leaves out input {!r}": sorted(set(graph.inputs).difference(fed, carried, graph.constants)),
        "pairs input {!r} twice": [name for at, name in enumerate(carried) if name in carried[:at]],
    }
    for fault, names in faults.items():
        if names:
            raise _damaged(f"it {fault.format(names[0])}")


def dump_signature(signature: Signature) -> str:
    document = {
        "format": FORMAT,
        "positional": _dump_entries(signature.positional),
        "keyword": _dump_entries(signature.keyword),
        "result": _dump_tree(signature.result),
        "state": [_dump_pair(pair) for pair in signature.state],
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False)


def _dump_entries(entries: Mapping[Any, Tree]) -> list[Any]:
    return [[key, _dump_tree(tree)] for key, tree in entries.items()]


def _dump_tree(tree: Tree) -> dict[str, Any]:
    if isinstance(tree, Leaf):
        return {"kind": "value", "name": tree.name, "complex": tree.complex}
    if isinstance(tree, Group):
        return {"kind": tree.kind, "type": tree.type_name, "entries": _dump_entries(tree.entries)}
    if isinstance(tree, Ignored):
        return {"kind": "ignored"}
    if isinstance(tree.value, float) and not math.isfinite(tree.value):
        return {"kind": "constant", "float": str(tree.value)}  # JSON has no NaN or infinity.
    return {"kind": "constant", "value": tree.value}


def _dump_pair(pair: StatePair) -> dict[str, Any]:
    document: dict[str, Any] = {"input": pair.input, "output": pair.output}
    if pair.complex:
        document["complex"] = True
    if pair.initial is not None:
        document["initial"] = {
            "dtype": dtypes.to_onnx(pair.initial.dtype),
            "shape": pair.initial.shape,
            "base64": base64.b64encode(pair.initial.tobytes()).decode(),
        }
    return document


def load_signature(text: str) -> Signature:
    try:
        document = json.loads(text)
        if (version := _field(document, "format", int)) > FORMAT:
            raise Unsupported(
                f"the model's signature is in format {version}, and this Argand reads up to {FORMAT}. "
                "Upgrade Argand"
            )
        positional, keywords = (_load_entries(document, part, str, 0) for part in ("positional", "keyword"))
        if version < 1 or positional.keys() & keywords.keys():
            raise ValueError("its format is below 1, or it lists a parameter twice")
        result = _load_tree(_field(document, "result", dict), 0)
        return Signature(
            positional, keywords, result, tuple(map(_load_pair, _field(document, "state", list)))
        )
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _damaged(str(error)) from None


def _damaged(cause: str) -> InvalidGraph:
    return InvalidGraph(
        f"the signature in the model's metadata is damaged, or no longer fits the graph: {cause}. "
        f"Export the model again, or delete its {METADATA_KEY!r} entry"
    )


def _field(document: Any, name: str, kind: Any) -> Any:
    if not isinstance(document, dict) or name not in document or not isinstance(document[name], kind):
        raise ValueError(f"field {name!r} is missing or of the wrong type")
    return document[name]


def _load_entries(document: Any, name: str, key_type: Any, depth: int) -> dict[Any, Tree]:
    entries = {}
    for key, tree in _field(document, name, list):
        if not isinstance(key, key_type) or key in entries:
            raise ValueError(f"key {key!r} is repeated or of the wrong type")
        entries[key] = _load_tree(tree, depth + 1)
    return entries


def _load_tree(document: Any, depth: int) -> Tree:
    if depth > limits.NESTING:
        raise ValueError(f"it is nested past the limit of {limits.NESTING}")
    kind = _field(document, "kind", str)
    if kind == "value":
        return Leaf(_field(document, "name", str), _field(document, "complex", bool))
    if kind == "ignored":
        return Ignored()
    if kind == "constant" and "float" in document:
        return Constant(float(_field(document, "float", str)))
    if kind == "constant":
        return Constant(_field(document, "value", int | float | str | None))
    if kind not in get_args(Kind):
        raise ValueError(f"{kind!r} is not a kind of entry")
    group = Group(kind, _load_entries(document, "entries", Key, depth), _field(document, "type", str))
    _check_keys(group)
    return group


def _check_keys(group: Group) -> None:
    keys = list(group.entries)
    if group.kind in ("list", "tuple") and keys != list(range(len(keys))):
        raise ValueError(f"the keys of a {group.kind} are {keys}, not 0, 1, 2 and so on")
    if group.kind in ("namedtuple", "dataclass"):
        for name in (group.type_name, *keys):
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
                raise ValueError(f"{name!r} cannot name a {group.kind} or one of its fields")


def _load_pair(document: Any) -> StatePair:
    pair = StatePair(_field(document, "input", str), _field(document, "output", str))
    if "complex" in document:
        pair = replace(pair, complex=_field(document, "complex", bool))
    if "initial" not in document:
        return pair
    initial = document["initial"]
    raw = base64.b64decode(_field(initial, "base64", str), validate=True)
    flat = np.frombuffer(raw, dtypes.from_onnx(_field(initial, "dtype", int)))
    return replace(pair, initial=flat.reshape(_field(initial, "shape", list)))
