"""How code written in PyTorch asks for an ONNX node.

An export has two stages. While the module is *captured*, `defer` hides a call from PyTorch behind an opaque
operator. While the captured graph is *translated*, rules and deferred calls write nodes with `emit`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch
from torch import Tensor

from argand.ops.domains import own
from argand.ops.framework.operator import STANDARD_VERSION, Operator

OPSET, OWN_DOMAIN = STANDARD_VERSION, own.name

Size: TypeAlias = Any
"""An int or a SymInt. PyTorch's functions take both, though its annotations mostly admit only the first."""


class Form(NamedTuple):
    """The dtype and shape of a node's output. A tensor serves as well."""

    dtype: torch.dtype
    shape: Sequence[Size]


@dataclass(frozen=True)
class Subgraph:
    """An attribute that is a graph: what `body` computes from tensors of these forms."""

    body: Callable[..., Sequence[Tensor]]
    inputs: Sequence[Form | Tensor] = ()


class Emitter(Protocol):
    """What a rule may ask of the translator, which in turn calls the rules."""

    def emit(
        self,
        op_type: str,
        inputs: Sequence[Any],
        outputs: Sequence[Form | Tensor],
        attributes: Mapping[str, Any],
        domain: str,
        version: int,
        opaque: bool = False,
    ) -> list[Tensor]:
        """Write a node. An `opaque` one is not simplified, and declares its types."""

    def scalar(self, number: Any, dtype: torch.dtype) -> Tensor:
        """A number, symbolic or not, as a tensor with no axes."""

    def is_zero(self, x: Tensor) -> bool:
        """Whether a tensor is known to hold only zeros."""

    def learn_number(self, number: Any, holder: Tensor) -> None:
        """Note that a symbolic number is the one element of a vector."""


@dataclass
class Export:
    """What the two stages of one export share."""

    deferred: list[Callable[..., Any]] = field(default_factory=list)
    operators: list[Operator] = field(default_factory=list)
    """The user's own operators that the module calls."""
    translator: Emitter | None = None


_EXPORT: ContextVar[Export] = ContextVar("export")


@contextmanager
def new_export() -> Iterator[Export]:
    export = Export()
    token = _EXPORT.set(export)
    try:
        yield export
    finally:
        _EXPORT.reset(token)


def translator() -> Emitter:
    current = _EXPORT.get().translator
    assert current
    return current


def emit_all(
    op_type: str, *inputs: Any, like: Sequence[Form | Tensor], domain: str = "", **attributes: Any
) -> list[Tensor]:
    """Write a node. An input is a tensor, `None`, or a list of sizes, which becomes an int64 vector."""
    version = own.newest if domain else OPSET
    return translator().emit(op_type, inputs, like, attributes, domain, version)


def emit(op_type: str, *inputs: Any, like: Form | Tensor, domain: str = "", **attributes: Any) -> Tensor:
    """Write a node that has one output."""
    return emit_all(op_type, *inputs, like=[like], domain=domain, **attributes)[0]


def emit_custom(
    operator: Operator,
    inputs: Sequence[Tensor | None],
    outputs: Sequence[tuple[torch.dtype, Sequence[Size | None]]],
    attributes: Mapping[str, Any],
) -> list[Tensor]:
    """While capturing, stand for a call of a user's operator, which the file will hold as one node.

    A size of `None` depends on the data.
    """
    domain, version = operator.domain.name, operator.version

    def write(outputs: Sequence[Tensor], *inputs: Tensor | None) -> list[Tensor]:
        return translator().emit(operator.name, inputs, outputs, attributes, domain, version, opaque=True)

    _EXPORT.get().operators.append(operator)
    forms = [Form(dtype, [UNKNOWN if size is None else size for size in shape]) for dtype, shape in outputs]
    return defer(write, inputs, forms)


def defer(rule: Callable[..., Any], inputs: Sequence[Tensor | None], outputs: Sequence[Form]) -> list[Tensor]:
    """Stand for a call while capturing. It is translated as `rule(outputs, *inputs)`."""
    sizes = [size for output in outputs for size in output.shape]
    ranks = [len(output.shape) for output in outputs]
    codes = [_DTYPES.index(output.dtype) for output in outputs]
    return DEFERRED(list(inputs), ticket(rule), codes, ranks, sizes)


def ticket(rule: Callable[..., Any]) -> int:
    """The number by which a captured graph names a deferred rule."""
    deferred = _EXPORT.get().deferred
    deferred.append(rule)
    return len(deferred) - 1


def run_deferred(outputs: Sequence[Tensor], inputs: Sequence[Tensor | None], ticket: int, *_: Any) -> Any:
    return _EXPORT.get().deferred[ticket](outputs, *inputs)


UNKNOWN = -1
"""In a form that is given to `defer`, a size that depends on data."""

_DTYPES = [dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)]
_LIBRARY = torch.library.Library("argand_export", "DEF")
_LIBRARY.define(
    "deferred(Tensor?[] inputs, int ticket, int[] dtypes, int[] ranks, SymInt[] sizes) -> Tensor[]",
    # The operator has no kernel, and this tag stops anyone from trying to fold it.
    tags=(torch.Tag.nondeterministic_seeded,),
)
DEFERRED = torch.ops.argand_export.deferred.default


@torch.library.register_fake(DEFERRED, lib=_LIBRARY)
def _outputs(inputs: Any, ticket: int, codes: list[int], ranks: list[int], sizes: list[Size]) -> list[Tensor]:
    device = next((tensor.device for tensor in inputs if tensor is not None), None)
    remaining = (
        torch.library.get_ctx().new_dynamic_size() if isinstance(size, int) and size == UNKNOWN else size
        for size in sizes
    )
    return [
        torch.empty(list(islice(remaining, rank)), dtype=_DTYPES[code], device=device)
        for code, rank in zip(codes, ranks)
    ]
