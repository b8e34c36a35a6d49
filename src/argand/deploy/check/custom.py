"""Whether ONNX Runtime can infer the output types of a custom operator.

It knows only that an input or an output has one fixed type or is open. It gives an open output the type of
the one open input, and chooses among the kernels of one name by their input types alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from argand.deploy.check.findings import MEND, Finding
from argand.deploy.releases import Release
from argand.model import Node
from argand.ops import Operator
from argand.ops.framework.kernel import Formal, Kernel
from argand.ops.framework.patterns import TensorPattern
from argand.types import dtypes
from argand.types.dtypes import DType


def findings(node: Node, operator: Operator, release: Release) -> Iterator[Finding]:
    cure = (
        "Give each combination of types an operator name of its own, or run the model with Argand. "
        f"{MEND} expands an operator that has a function or a native form."
    )
    for cause in _causes(operator.kernels):
        yield Finding("refuses", str(node), f"{release} cannot infer its output types: {cause}", cure)


def _causes(kernels: list[Kernel]) -> Iterator[str]:
    for one, other in itertools.combinations(kernels, 2):
        shared = (_allowed(a) & _allowed(b) for a, b in zip(one.inputs, other.inputs))
        if len(one.inputs) == len(other.inputs) and all(shared):
            yield f"it chooses a kernel by input types alone, and both {one} and {other} take the same"
    for kernel in kernels:
        sources = [port for port in kernel.inputs if len(_allowed(port)) > 1]
        for port in (port for port in kernel.outputs if len(_allowed(port)) > 1 and not port.variadic):
            if len(sources) != 1:
                yield f"an open output needs exactly one open input, and {kernel} has {len(sources)}"
            elif _variable(port) and _variable(port) is not _variable(sources[0]):
                yield f"it gives an open output the type of the open input, which {kernel} does not"


def _allowed(port: Formal) -> frozenset[DType]:
    return port.pattern.element.allowed if isinstance(port.pattern, TensorPattern) else frozenset(dtypes.ALL)


def _variable(port: Formal) -> object:
    return port.pattern.element.variable if isinstance(port.pattern, TensorPattern) else None
