"""A compiled program as plain data: what the disk cache holds, and what a C library is made of."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from argand.types.arrays import Array


@dataclass(frozen=True)
class Manifest:
    """How to call the code, in types that JSON holds."""

    regions: dict[str, int]
    symbols: list[str]
    given: int
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    """For each, ONNX's `dtype`, a `shape` of integers and formulas, and whether it is `external`."""
    constants: list[tuple[int, int]]
    """The block and the offset of each."""
    checks: list[tuple[str, str]]
    """The node and the message of each."""
    kernels: list[tuple[str, list[str]]]
    """What each does, and the nodes that it stands for."""
    donations: list[tuple[int, int, int | None, int]] = field(default_factory=list)
    """The fields of each `schedule.ir.Donation`."""
    calls: list[tuple[int, int]] = field(default_factory=list)
    """For each call of a C++ operator, the serial of its step and the first of its words."""

    def shape_word(self, output: int) -> int:
        """Where the workspace has the first size of an output."""
        return self.regions["shapes"] + sum(len(port["shape"]) for port in self.outputs[:output])


@dataclass(frozen=True)
class Artifact:
    manifest: Manifest
    code: bytes
    """An object file. It calls the functions of `cpu.runtime`."""
    blocks: list[Array]
    """The bytes of the constants."""
