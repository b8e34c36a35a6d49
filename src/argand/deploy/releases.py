"""What each release of ONNX Runtime takes on the CPU. `scripts/ort_tables.py` derives the table."""

from __future__ import annotations

import functools
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from argand.model import Node
from argand.types import dtypes
from argand.types.errors import InvalidArgument
from argand.types.specs import OptionalSpec, SequenceSpec, Spec, TensorSpec

OLDEST = "onnxruntime==1.14.1"

_TARGET = re.compile(r"(?:onnxruntime|ort)?\s*(?:==|[-=@ ])?\s*(?P<version>\d+\.\d+(?:\.\d+)?)?")


@functools.cache
def _table() -> Any:
    return json.loads(Path(__file__).with_name("releases.json").read_text())


def _series(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def type_name(spec: Spec | None) -> str | None:
    """A type as the table spells it; `None` if it is not known, or is a map."""
    if isinstance(spec, TensorSpec):
        return None if spec.dtype is None else dtypes.onnx_name(spec.dtype)
    if isinstance(spec, SequenceSpec | OptionalSpec) and (inner := type_name(spec.element)):
        inner = inner if "(" in inner else f"tensor({inner})"
        return f"{'seq' if isinstance(spec, SequenceSpec) else 'optional'}({inner})"
    return None


@dataclass(frozen=True)
class Kernels:
    """The CPU kernels of one version of an operator. Type parameters go by number."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    """The parameter of each port. The last stands for any further ports."""
    choices: tuple[tuple[frozenset[str], ...], ...]
    """For each kernel, the types that each parameter may be."""

    def parameters(self, inputs: int, outputs: int) -> list[int | None]:
        """Those of a node's inputs, then of its outputs."""
        sides = (self.inputs, inputs), (self.outputs, outputs)
        return [ports[min(at, len(ports) - 1)] if ports else None for ports, n in sides for at in range(n)]

    def take(self, inputs: Sequence[Spec | None], outputs: Sequence[Spec | None]) -> bool:
        """Whether a kernel takes these types. Without one for float16, the runtime computes in float32."""
        ports = zip(self.parameters(len(inputs), len(outputs)), map(type_name, (*inputs, *outputs)))
        given = [(parameter, name) for parameter, name in ports if name and parameter is not None]
        widened = [(parameter, "float" if name == "float16" else name) for parameter, name in given]
        return any(
            all(name in choice[parameter] for parameter, name in types)
            for types in (given, widened)
            for choice in self.choices
        )


@functools.cache
def _kernels(entry: str) -> Kernels:
    ports, _, choices = entry.partition(":")
    inputs, outputs = (tuple(map(int, side.split())) for side in ports.split(">"))
    sets = _table()["types"]
    listed = (choice.split() for choice in choices.split("|") if choice.strip())
    return Kernels(inputs, outputs, tuple(tuple(frozenset(sets[n].split()) for n in c) for c in listed))


@dataclass(frozen=True, eq=False)
class Release:
    version: str
    ir_version: int
    opsets: Mapping[str, int]
    """The last version that it takes of each of ONNX's domains."""
    quirks: Mapping[str, str]
    """For each model of `scripts/ort_quirks.py` that it gets wrong, how."""

    def __str__(self) -> str:
        return f"ONNX Runtime {self.version}"

    @property
    def series(self) -> tuple[int, ...]:
        return _series(self.version)

    def kernels(self, node: Node) -> Kernels | None:
        """Those of a node's operator, which may be none at all. `None` if the operator is unknown."""
        versions = _table()["operators"].get(node.operator_name, {})
        for since in sorted(map(int, versions), reverse=True):
            history = versions[str(since)]
            entries = [history[release] for release in history if _series(release) <= self.series]
            if since <= node.version and entries and entries[-1]:
                return _kernels(entries[-1])
        return None


@functools.cache
def releases() -> tuple[Release, ...]:
    """The last patch of each series, oldest first."""
    rows = _table()["releases"].items()
    return tuple(Release(version, row["ir"], row["opsets"], row["quirks"]) for version, row in rows)


def release_of(target: str) -> Release:
    """The release that `onnxruntime==1.14.1` names. With no version, the newest known."""
    known = releases()
    if not isinstance(target, str) or not target or not (match := _TARGET.fullmatch(target.strip().lower())):
        raise InvalidArgument(f"{target!r} is not a target. Write one as {OLDEST!r}")
    version = match["version"] or known[-1].version
    earlier = [release for release in known if release.series <= _series(version)]
    if not earlier:
        raise InvalidArgument(f"ONNX Runtime {version} is too old: the oldest target is {OLDEST!r}")
    if earlier[-1].series != _series(version):
        warnings.warn(f"ONNX Runtime {version} is not known, so {earlier[-1]} stands for it", stacklevel=2)
        return earlier[-1]
    return Release(version, earlier[-1].ir_version, earlier[-1].opsets, earlier[-1].quirks)
