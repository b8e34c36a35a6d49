"""C++ operators in a library. It takes in their library's file, the host, and a description of each node."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from argand.abi import descriptions, load_library
from argand.abi.opening import private_image
from argand.abi.records import Frame, Record
from argand.deploy.build.objects import Weights
from argand.deploy.build.toolchain import Customs, Toolchain
from argand.engine.ahead import WholePlan
from argand.llvm import jit
from argand.model import Graph
from argand.ops import Domain
from argand.program.external import callees_of
from argand.program.target import Target
from argand.rewrite import prune
from argand.types.errors import Unsupported, itemised


def domains(ops: Any) -> list[Any]:
    """What `ops` names. A path is that of a C++ library."""
    given: Iterable[Any] = [ops] if isinstance(ops, Domain | str | os.PathLike) else ops or ()
    return [
        x for each in given for x in (load_library(each) if isinstance(each, str | os.PathLike) else [each])
    ]


def with_needs(customs: Customs, cpp_runtime: str = "-l:libstdc++.so.6") -> Customs:
    """The host loads libraries, and catches what they throw."""
    return customs._replace(needs=f"{customs.needs} -ldl {cpp_runtime}")


def toolchain_for(graph: Graph, toolchain: Toolchain) -> Toolchain:
    nodes = [str(node) for node in prune(graph).walk() if node.call and node.call.operator.is_external]
    if not nodes:
        return toolchain
    if toolchain.is_cross or toolchain.system != "linux":
        raise Unsupported(
            "C++ operators are machine code for this processor, and are hosted on Linux alone, so nothing "
            f"was written:{itemised(nodes)}\nBuild on the target, or give them native forms in Python."
        )
    # Zig searches none of the system's folders, so the linker is given the file that the host has loaded.
    maps = Path("/proc/self/maps").read_text(errors="replace")
    path = re.findall(r" (/.*/libstdc\+\+\.so\.6[.\d]*)$", maps, re.MULTILINE)[0]
    return replace(toolchain, own_customs=with_needs(toolchain.customs, shlex.quote(path)))


def has_calls(plan: WholePlan) -> bool:
    return bool(callees_of(plan.program))


class OperatorLibrary(NamedTuple):
    path: Path
    image: str
    size: int
    entries: str


class Kernel(NamedTuple):
    label: str
    library: int
    domain: str
    name: str
    rank: int
    node: str


@dataclass
class Hosted:
    """The tables of `templates/operators.h`. Each string but a label is an expression in C."""

    weights: Weights
    records: list[str] = field(default_factory=list)
    """The words of each, of which later ones point to earlier."""
    libraries: list[OperatorLibrary] = field(default_factory=list)
    kernels: dict[object, Kernel] = field(default_factory=dict)
    callees: dict[object, tuple[int, str]] = field(default_factory=dict)
    """The kernel and the usage of each."""
    calls: list[list[tuple[int, int]]] = field(default_factory=list)
    """For each plan, the first word and the callee of each call."""

    FRAME_FIELDS = Frame.FIELDS

    def environment(self) -> dict[str, str]:
        """One in which the libraries find what lies beside their originals."""
        folders = [*(str(each.path.parent) for each in self.libraries), os.environ.get("LD_LIBRARY_PATH", "")]
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}

    def add(self, plan: WholePlan) -> None:
        assert plan.artifact
        callees, earlier, calls = callees_of(plan.program), Counter[object](), []
        for serial, word in plan.artifact.manifest.calls:
            calls.append((word, self._callee(callee := callees[serial], earlier[callee])))
            earlier[callee] += 1
        self.calls.append(calls)

    def _callee(self, callee: Any, turn: int) -> int:
        """Plans share its frame. Two calls in one plan have one each, as their outputs live together."""
        if (callee, turn) not in self.callees:
            self.callees[callee, turn] = self._kernel(callee), self._word(callee.usage)
        return list(self.callees).index((callee, turn))

    def _kernel(self, callee: Any) -> int:
        if callee.handle not in self.kernels:
            path, domain, name, rank = callee.kernel.op.origin
            library = self._library(path, callee.kernel.entries)
            words = self._word(domain), self._word(name), rank, self._word(callee.node)
            self.kernels[callee.handle] = Kernel(callee.label, library, *words)
        return list(self.kernels).index(callee.handle)

    def _library(self, path: Path, entries: Any) -> int:
        if path not in (paths := [each.path for each in self.libraries]):
            image, pairs = private_image(path), descriptions.pairs(entries)
            self.libraries.append(OperatorLibrary(path, self._word(image), len(image), self._word(pairs)))
        return [*paths, path].index(path)

    def _word(self, item: Any) -> str:
        """As `abi.records.Placed` would have it."""
        if isinstance(item, bytes | np.ndarray):
            array = np.frombuffer(item + b"\0", np.uint8) if isinstance(item, bytes) else item
            return f"WEIGHT({self.weights.offset(array)})"
        if not isinstance(item, Record | Sequence):
            return f"(void *){int(item)}" if item else "0"
        self.records.append(
            ", ".join(map(self._word, item.words if isinstance(item, Record) else item or [0]))
        )
        return f"record{len(self.records) - 1}"


def write(
    plans: Sequence[WholePlan], name: str, target: Target, folder: Path, weights: Weights
) -> Hosted | None:
    """Add the host to the objects in `folder`, and what it reads to the weights, if any plan needs them."""
    if not any(map(has_calls, plans)):
        return None
    from argand.abi.host import host_text

    (folder / "host.o").write_bytes(jit.compile_object(host_text(), target, f"{name}_{{}}".format))
    hosted = Hosted(weights)
    for plan in plans:
        hosted.add(plan)
    return hosted
