"""Recording, in someone else's file, what its inputs and outputs are called and which of them are state."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from argand.model.draft import Draft
from argand.model.files import Source
from argand.model.graph import Graph, Model
from argand.model.read import read_model
from argand.model.save import save_model
from argand.model.signature import (
    Group,
    Leaf,
    Signature,
    StatePair,
    Tree,
    flat_signature,
    map_leaves,
    signature_of,
    with_signature,
)
from argand.model.state import checked_pairs, find_pairs
from argand.model.timing import timing_of, with_timing
from argand.types.errors import InvalidArgument


def annotate(
    model: Source,
    destination: str | os.PathLike[str],
    *,
    names: Mapping[str, str] | None = None,
    state: Mapping[str, str] | None = None,
) -> None:
    """Write a copy of a model with new names and state pairs. It stays plain ONNX, for any runtime.

    `names` maps old names of inputs and outputs to new ones, of which `state.h` and `state.c` make a dict
    `state`. `state` gives, for each input of state, the output that feeds it, by their old or new names.
    """
    save_model(annotated(read_model(model), names or {}, state), Path(destination))


def annotated(model: Model, names: Mapping[str, str], state: Mapping[str, str] | None) -> Model:
    _check_names(model.graph, names)
    old = signature_of(model) or flat_signature(model.graph)
    graph = renamed(model.graph, _with_room(model.graph, names))

    def new(name: str) -> str:
        return names.get(name, name)

    if replace(old, state=()) == flat_signature(model.graph):
        signature = _by_path(graph, set(names.values()))
    else:
        positional, keyword = (
            {new(key) if tree == Leaf(key) else key: _tree(tree, names) for key, tree in part.items()}
            for part in (old.positional, old.keyword)
        )
        signature = Signature(positional, keyword, _tree(old.result, names))

    kept = {new(pair.input): new(pair.output) for pair in (old.state if state is None else old.buffers)}
    pairs = checked_pairs(graph, kept | {new(name): new(output) for name, output in (state or {}).items()})
    if state is None and not pairs:
        with suppress(InvalidArgument):
            pairs = find_pairs(graph)
    recorded = {new(pair.input): pair for pair in old.state}
    carried = tuple(
        replace(recorded[name], input=name, output=output) if name in recorded else StatePair(name, output)
        for name, output in pairs.items()
    )
    timing = timing_of(model)
    model = with_signature(replace(model, graph=graph), replace(signature, state=carried))
    return with_timing(model, timing.renamed(names)) if timing else model


def _check_names(graph: Graph, names: Mapping[str, str]) -> None:
    known = list(dict.fromkeys((*graph.inputs, *graph.outputs)))
    for old, new in names.items():
        if old not in known:
            raise InvalidArgument(
                f"{old!r} is neither an input, {list(graph.required)}, nor an output, {list(graph.outputs)}"
            )
        if not isinstance(new, str) or not all(new.split(".")):
            raise InvalidArgument(
                f"{old!r} cannot be called {new!r}. Give a name, or a path such as 'state.h'"
            )
    final = [names.get(name, name) for name in known]
    for new in names.values():
        if final.count(new) > 1:
            raise InvalidArgument(f"two inputs or outputs would be called {new!r}")


def _with_room(graph: Graph, names: Mapping[str, str]) -> dict[str, str]:
    """`names`, and another name for each inner value that bears one of the new ones."""
    taken = {name for scope in graph.scopes() for name in scope.defined}
    draft = Draft([*taken, *names.values()])
    return {old: draft.fresh(old) for old in sorted(taken.intersection(names.values()))} | dict(names)


def renamed(graph: Graph, names: Mapping[str, str]) -> Graph:
    return graph.renamed(lambda name: names.get(name, name))


def _tree(tree: Tree, names: Mapping[str, str]) -> Tree:
    return map_leaves(tree, lambda leaf: replace(leaf, name=names.get(leaf.name, leaf.name)))


def _by_path(graph: Graph, paths: set[str]) -> Signature:
    """The signature that these paths imply. A dot in any other name, such as `input.1`, means nothing."""
    arguments, results = (
        _grouped({name: name.split(".") if name in paths else [name] for name in side})
        for side in (graph.required, graph.outputs)
    )
    parts = list(results.values())
    return Signature(arguments, {}, parts[0] if len(parts) == 1 else Group("tuple", dict(enumerate(parts))))


def _grouped(paths: Mapping[str, list[str]]) -> dict[str, Tree]:
    """The trees under each first key of these names' paths."""
    trees: dict[str, Tree] = {}
    for key in dict.fromkeys(path[0] for path in paths.values()):
        below = {name: path[1:] for name, path in paths.items() if path[0] == key}
        if all(below.values()):
            entries: dict[Any, Tree] = _grouped(below)
            is_list = entries.keys() == set(map(str, range(len(entries))))
            numbered: dict[Any, Tree] = {at: entries[str(at)] for at in range(len(entries)) if is_list}
            trees[key] = Group("list", numbered) if is_list else Group("dict", entries)
        elif len(below) == 1:
            trees[key] = Leaf(next(iter(below)))
        else:
            raise InvalidArgument(
                f"of {list(below)}, one names a tensor that the others take for a container"
            )
    return trees
