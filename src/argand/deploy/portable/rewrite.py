"""`argand.portable`: inline, split, convert, tidy, check, verify, write."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from argand.deploy.check import Finding, described, findings_for
from argand.deploy.portable import interface
from argand.deploy.portable.convert import Conversion, bound_quietly, cannot_express
from argand.deploy.portable.tidy import tidied
from argand.deploy.portable.verify import Example, seeded
from argand.deploy.releases import OLDEST, Release, release_of
from argand.interpret.interpreter import describe
from argand.model import Graph, Model, Source, read_model
from argand.model.definitions import schema_of
from argand.model.graph import FIRST_IR_WITH_DEFAULTS
from argand.model.inline import Inliner, has_kernel
from argand.model.save import staged
from argand.ops import Domain
from argand.ops.catalogue import Catalogue
from argand.rewrite import prune, split_complex
from argand.types.errors import InvalidArgument
from argand.types.files import check_destination
from argand.types.text import one_line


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
            *(f"  {one_line(line)}" for line in self.changes or ["no change"]),
        ]
        if self.warnings:
            lines.append(described(self.warnings))
        if self.difference is None:
            return "\n".join([*lines, "It was not verified."])
        agreement = f"differs from the original by {self.difference:.1e} of the largest value"
        verdict = agreement if self.difference else "equals the original"
        return "\n".join([*lines, f"On ({one_line(self.example)}) it {verdict}."])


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
    check_destination(path)
    check_original_is_spared(model, path)
    changes: Counter[str] = Counter()
    result = _converted(original, release, catalogue, changes)
    example = Example.of(bound_quietly(seeded(original), catalogue), inputs) if verify else None
    if example:
        result = replace(result, graph=interface.as_observed(result.graph, example.outputs, changes))
    if names or state is not None:
        result = interface.with_names(result, names or {}, state, changes)
    with staged(result, path) as draft:
        written = read_model(draft)
        findings = findings_for(written, release)
        if faults := [finding for finding in findings if finding.effect != "warning"]:
            raise cannot_express(release, [f"{fault.place}: {fault.cause}" for fault in faults])
        gap = example.gap(bound_quietly(seeded(written), Catalogue()), tolerance) if example else None
    lines = tuple(change + f" ({count} times)" * (count > 1) for change, count in changes.items())
    shown = ", ".join(map(describe, example.inputs)) if example else ""
    return Report(path, str(release), lines, tuple(findings), gap, shown)


def check_original_is_spared(source: Source, path: Path) -> None:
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


def _converted(model: Model, release: Release, catalogue: Catalogue, changes: Counter[str]) -> Model:
    inliner = Inliner(model, keep=partial(has_kernel, Catalogue()))
    graph = inliner.flat(model.graph)
    changes.update(["inlined a function"] * inliner.calls)
    if model.ir_version < FIRST_IR_WITH_DEFAULTS:
        graph = replace(graph, inputs=graph.required)
    _check_known(graph, release, catalogue)
    whole = prune(bound_quietly(replace(model, graph=graph), catalogue))
    real = split_complex(whole, portable=True)
    if real is not whole:
        changes["split complex values into real and imaginary parts"] += 1
    conversion = Conversion(release, catalogue)
    converted = conversion.run(real, model.opsets)
    changes.update(conversion.changes)
    converted = interface.with_declarations(converted, real, changes)
    converted = interface.without_lost_defaults(tidied(converted, whole.constants, changes), graph)
    result = _with_versions(replace(model, graph=converted, functions=()), conversion, changes)
    return interface.with_pairs(result, whole, changes)


def _with_versions(model: Model, conversion: Conversion, changes: Counter[str]) -> Model:
    opsets = {"": conversion.opsets[""]}
    opsets |= {node.domain: conversion.opsets.get(node.domain, node.version) for node in model.graph.walk()}
    least = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opsets[""])])
    ir_version = min(max(model.ir_version, least, FIRST_IR_WITH_DEFAULTS), conversion.release.ir_version)
    if opsets[""] != (imported := model.opsets.get("", opsets[""])):
        changes[f"changed the opset from {imported} to {opsets['']}"] += 1
    if ir_version != model.ir_version:
        changes[f"changed the IR version from {model.ir_version} to {ir_version}"] += 1
    return replace(model, opsets=opsets, ir_version=ir_version)


def _check_known(graph: Graph, release: Release, catalogue: Catalogue) -> None:
    """Name every custom operator of which nothing is known, rather than only the first."""
    custom = (node for node in graph.walk() if not (catalogue.names(node.domain) or schema_of(node)))
    cause = "nothing says what it computes. Give the model a function for it, or `ops` with a native form"
    if unknown := [f"{node}: {cause}" for node in custom]:
        raise cannot_express(release, unknown)
