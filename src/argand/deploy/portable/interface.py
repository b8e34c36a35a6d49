"""What a portable file says of its inputs and outputs. Each function counts what it changes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from argand.model import Graph, Model
from argand.model.annotate import annotated
from argand.model.signature import Tree, flat_signature, map_leaves, signature_of, with_signature
from argand.types.specs import TensorSpec, contradicts, is_complex, merged


def with_declarations(graph: Graph, original: Graph, changes: Counter[str]) -> Graph:
    """With the original's declarations of the outputs, but for those that inference contradicts."""
    specs = dict(graph.specs)
    for name in original.outputs:
        declared, inferred = original.specs.get(name), graph.specs.get(name)
        if declared and inferred and contradicts(declared, inferred):
            changes[f"declared output {name!r} as {inferred}, for it is not {declared}"] += 1
        if spec := merged(declared, inferred):
            specs[name] = spec
    return replace(graph, specs=specs)


def without_lost_defaults(graph: Graph, original: Graph) -> Graph:
    """An input whose default nothing reads has lost it, and must not become required."""
    lost = original.constants.keys() - graph.constants.keys()
    return replace(graph, inputs=tuple(name for name in graph.inputs if name not in lost))


def with_names(
    model: Model, names: Mapping[str, str], state: Mapping[str, str] | None, changes: Counter[str]
) -> Model:
    model = annotated(model, names, state)
    pairs = signature.state if (signature := signature_of(model)) else ()
    changes.update(f"renamed {old!r} to {new!r}" for old, new in names.items())
    changes.update(f"recorded that {pair.output!r} feeds {pair.input!r}" for pair in pairs)
    return model


def with_pairs(model: Model, original: Graph, changes: Counter[str]) -> Model:
    """Record which tensors hold complex numbers, so that Argand still takes and gives them as such."""
    ports = (*original.inputs, *original.outputs)
    paired = [name for name in ports if is_complex(original.specs.get(name))]
    if not paired:
        return model
    changes.update(f"gave complex {name!r} a last axis of 2" for name in paired)

    def marked(tree: Tree) -> Tree:
        return map_leaves(tree, lambda leaf: replace(leaf, complex=True) if leaf.name in paired else leaf)

    old = signature_of(model) or flat_signature(model.graph)
    positional, keyword = (
        {key: marked(tree) for key, tree in part.items()} for part in (old.positional, old.keyword)
    )
    return with_signature(
        model, replace(old, positional=positional, keyword=keyword, result=marked(old.result))
    )


def as_observed(graph: Graph, outputs: Sequence[Any], changes: Counter[str]) -> Graph:
    """Open each declared size of an output that a real run contradicts."""
    specs = dict(graph.specs)
    for name, result in zip(graph.outputs, outputs):
        declared = specs.get(name)
        if isinstance(declared, TensorSpec) and declared.shape is not None and hasattr(result, "shape"):
            sizes = declared.shape if declared.ndim == result.ndim else (None,) * result.ndim
            shape = tuple(None if isinstance(a, int) and a != b else a for a, b in zip(sizes, result.shape))
            if shape != declared.shape:
                specs[name] = TensorSpec(declared.dtype, shape)
                changes[f"declared output {name!r} as {specs[name]}, for it is not {declared}"] += 1
    return replace(graph, specs=specs)
