"""`argand.portable`: inline, split, convert, tidy, check, verify, write."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import onnx

from argand.deploy.check import Finding, described, findings_for
from argand.deploy.functions import inlined
from argand.deploy.inference import contradicts, merged, schema_of
from argand.deploy.portable.convert import Conversion, cannot_express
from argand.deploy.portable.tidy import tidied
from argand.deploy.portable.verify import Example, seeded
from argand.deploy.releases import OLDEST, Release, release_of
from argand.interpret.interpreter import describe
from argand.model import Graph, Model, Source, bind, read_model
from argand.model.annotate import annotated
from argand.model.save import staged
from argand.model.signature import Group, Leaf, Tree, flat_signature, signature_of, with_signature
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite import prune, split_complex
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec, dtype_of

_FIRST_IR_WITH_DEFAULTS = 4
"""Before it, every initializer had to be listed as an input, and none could be fed."""


@dataclass(frozen=True)
class Report:
    """What `portable` did. Printing it gives all of it."""

    path: Path
    target: str
    changes: tuple[str, ...]
    warnings: tuple[Finding, ...]
    difference: float | None
    """From the original's outputs, as a share of their largest value. `None` if it was not verified."""
    example: str = ""

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.path} for {self.target}.",
            *(f"  {line}" for line in self.changes or ["no change"]),
        ]
        if self.warnings:
            lines.append(described(self.warnings))
        if self.difference is None:
            return "\n".join([*lines, "It was not verified."])
        agreement = f"differs from the original by {self.difference:.1e} of the largest value"
        return "\n".join(
            [*lines, f"On ({self.example}) it {agreement if self.difference else 'equals the original'}."]
        )


def portable(
    model: Source,
    path: str | os.PathLike[str],
    target: str = OLDEST,
    *,
    ops: Iterable[Domain] = (),
    names: Mapping[str, str] | None = None,
    state: Mapping[str, str] | None = None,
    inputs: Mapping[str, Any] | None = None,
    verify: bool = True,
    tolerance: float = 1e-3,
) -> Report:
    """Write a copy of a model that a release of ONNX Runtime runs, or raise and write nothing.

    Args:
        target: The release, as in `onnxruntime==1.14.1`.
        ops: The model's custom operators. Each becomes its function in the model, or else its native form.
        names, state: New names for inputs and outputs, and state pairs, as for `argand.annotate`.
        inputs: Feeds of the original, on which the result is verified. By default they are made up.
        tolerance: The difference that verification allows, as a share of each output's largest value.
    """
    release, path, catalogue = release_of(target), Path(path), Catalogue(ops)
    original = read_model(model)
    _check_destination(model, path)
    changes: Counter[str] = Counter()
    result = _converted(original, release, catalogue, changes)
    example = Example.of(_bound(original, catalogue, seed=True), inputs) if verify else None
    if example:
        result = replace(result, graph=_declared_truly(result.graph, example, changes))
    if names or state is not None:
        result = annotated(result, names or {}, state)
        changes.update(f"renamed {old!r} to {new!r}" for old, new in (names or {}).items())
        signature = signature_of(result)
        changes.update(
            f"recorded that {p.output!r} feeds {p.input!r}" for p in (signature.state if signature else ())
        )
    with staged(result, path) as draft:
        written = read_model(draft)
        findings = findings_for(written, release)
        if faults := [finding for finding in findings if finding.effect != "warning"]:
            raise cannot_express(release, [f"{fault.place}: {fault.cause}" for fault in faults])
        gap = example.gap(_bound(written, Catalogue(), seed=True), tolerance) if example else None
    lines = tuple(change + f" ({count} times)" * (count > 1) for change, count in changes.items())
    shown = ", ".join(map(describe, example.inputs)) if example else ""
    return Report(path, str(release), lines, tuple(findings), gap, shown)


def _check_destination(source: Source, path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidArgument(f"cannot write {str(path)!r}. Name a file in a folder that exists")
    existing = [file for file in (path, path.with_name(f"{path.name}.data")) if file.exists()]
    if existing and isinstance(source, str | os.PathLike):
        tensors = onnx.external_data_helper._get_all_tensors(
            onnx.load(source, "protobuf", load_external_data=False)
        )
        places = {
            entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"
        }
        parts = [Path(source), *(Path(source).parent / place for place in places)]
        if any(part.exists() and part.samefile(file) for part in parts for file in existing):
            raise InvalidArgument(f"writing {str(path)!r} would overwrite the original. Name another file")


def _bound(model: Model, catalogue: Catalogue, seed: bool = False) -> Graph:
    if seed:
        functions = tuple(replace(function, body=seeded(function.body)) for function in model.functions)
        model = replace(model, graph=seeded(model.graph), functions=functions)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are of faults that are about to be mended.
        return bind(model, catalogue).graph


def _converted(model: Model, release: Release, catalogue: Catalogue, changes: Counter[str]) -> Model:
    built_in = Catalogue()
    graph, calls = inlined(model, keep=lambda node: built_in.find(node.domain, node.op_type, node.version))
    changes.update("inlined a function" for _ in calls)
    if model.ir_version < _FIRST_IR_WITH_DEFAULTS:
        graph = replace(graph, inputs=graph.required)
    _check_known(graph, release, catalogue)
    whole = prune(_bound(replace(model, graph=graph), catalogue))
    real = split_complex(whole, portable=True)
    if real is not whole:
        changes["split complex values into real and imaginary parts"] += 1
    conversion = Conversion(release, catalogue)
    converted = conversion.run(real, model.opsets)
    changes.update(conversion.changes)
    specs = dict(converted.specs)
    for name in real.outputs:
        declared, inferred = real.specs.get(name), converted.specs.get(name)
        if declared and inferred and contradicts(declared, inferred):
            changes[f"declared output {name!r} as {inferred}, for it is not {declared}"] += 1
        specs[name] = merged(declared, inferred) or TensorSpec()
    required = graph.required
    graph = tidied(replace(converted, specs=specs), whole.constants, changes)
    # An input whose default nothing reads has lost it, and must not become required.
    graph = replace(graph, inputs=tuple(n for n in graph.inputs if n in required or n in graph.constants))
    opsets = {"": conversion.opsets[""]}
    opsets |= {node.domain: conversion.opsets.get(node.domain, node.version) for node in graph.walk()}
    least = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opsets[""])])
    ir_version = min(max(model.ir_version, least, _FIRST_IR_WITH_DEFAULTS), release.ir_version)
    for title, old, new in (
        ("opset", model.opsets.get(""), opsets[""]),
        ("IR version", model.ir_version, ir_version),
    ):
        if old != new:
            changes[f"changed the {title} from {old} to {new}"] += 1
    result = replace(model, graph=graph, opsets=opsets, functions=(), ir_version=ir_version)
    paired = {
        name
        for name in (*whole.inputs, *whole.outputs)
        if dtype_of(whole.specs.get(name)) != dtype_of(real.specs.get(name))
    }
    changes.update(f"gave complex {name!r} a last axis of 2" for name in sorted(paired))
    return _with_pairs(result, paired) if paired else result


def _check_known(graph: Graph, release: Release, catalogue: Catalogue) -> None:
    """Name every custom operator of which nothing is known, rather than only the first."""
    custom = (node for node in graph.walk() if not (catalogue.names(node.domain) or schema_of(node)))
    cause = "nothing says what it computes. Give the model a function for it, or `ops` with a native form"
    if unknown := [f"{node}: {cause}" for node in custom]:
        raise cannot_express(release, unknown)


def _with_pairs(model: Model, paired: set[str]) -> Model:
    """Record which tensors hold complex numbers, so that Argand still takes and gives them as such."""

    def marked(tree: Tree) -> Tree:
        if isinstance(tree, Group):
            return replace(tree, entries={key: marked(entry) for key, entry in tree.entries.items()})
        return Leaf(tree.name, True) if isinstance(tree, Leaf) and tree.name in paired else tree

    old = signature_of(model) or flat_signature(model.graph)
    positional, keyword = (
        {key: marked(tree) for key, tree in part.items()} for part in (old.positional, old.keyword)
    )
    return with_signature(
        model, replace(old, positional=positional, keyword=keyword, result=marked(old.result))
    )


def _declared_truly(graph: Graph, example: Example, changes: Counter[str]) -> Graph:
    """Open each declared size of an output that a real run contradicts."""
    specs = dict(graph.specs)
    for name, result in zip(graph.outputs, example.outputs):
        declared = specs.get(name)
        if isinstance(declared, TensorSpec) and declared.shape is not None and hasattr(result, "shape"):
            sizes = declared.shape if declared.ndim == result.ndim else (None,) * result.ndim
            shape = tuple(None if isinstance(a, int) and a != b else a for a, b in zip(sizes, result.shape))
            if shape != declared.shape:
                specs[name] = TensorSpec(declared.dtype, shape)
                changes[f"declared output {name!r} as {specs[name]}, for it is not {declared}"] += 1
    return replace(graph, specs=specs)
