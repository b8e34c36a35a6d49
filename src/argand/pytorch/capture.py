"""Capturing a module as a graph of PyTorch's operators, with flat inputs and outputs and no mutation."""

from __future__ import annotations

import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.overrides import TorchFunctionMode

from argand.model.signature import Constant, Tree, join
from argand.ops.framework.on_torch import exporter
from argand.pytorch import custom, dynamic, places
from argand.pytorch.internals import GuardOnDataDependentSymNode, OpOverload
from argand.pytorch.rules import factors, fourier, recurrent, reductions
from argand.pytorch.sizes import SYMBOLIC, same_shape, size_oblivious
from argand.pytorch.structure import Arguments, flatten
from argand.types.errors import ArgandError, InvalidArgument, Unsupported

RESULT = "output"
"""The path of what the module returns."""

# Functions that PyTorch cannot trace at a dynamic size, or not as one operator.
_STAND_INS: dict[Any, Callable[..., Any]] = {
    torch.stft: fourier.stft,
    torch.istft: fourier.istft,
    Tensor.stft: fourier.stft,
    Tensor.istft: fourier.istft,
    torch.fft.fftfreq: fourier.fftfreq,
    torch.fft.rfftfreq: fourier.rfftfreq,
    torch.cov: reductions.covariance,
    Tensor.cov: reductions.covariance,
    torch.corrcoef: reductions.correlation,
    Tensor.corrcoef: reductions.correlation,
    torch.linalg.lstsq: factors.least_squares,
    torch.lstm: recurrent.lstm,
    torch.gru: recurrent.gru,
    torch.rnn_tanh: recurrent.rnn_tanh,
    torch.rnn_relu: recurrent.rnn_relu,
}
_SCALAR_DTYPES = dict(zip(SYMBOLIC, (torch.int64, torch.float64, torch.bool)))


@dataclass(frozen=True)
class Captured:
    program: ExportedProgram
    """It takes the arguments' tensors, and returns those of `result`, in order."""
    result: Tree
    oblivious: bool
    """Whether PyTorch was told to assume nothing from a size of 0 or 1."""


def capture(module: Any, arguments: Arguments, axes: Sequence[dynamic.Axis]) -> Captured:
    """PyTorch fixes an axis whose example is of size 0 or 1, so such an axis is traced at a larger size.

    The module may refuse that, if unrelated names hide related sizes. Only then is PyTorch's oblivious mode
    used, in which it gets some shapes wrong.
    """
    enlarged = dynamic.resized(axes, arguments.tensors, lambda size: max(size, 2))
    if enlarged is None:
        return _traced(module, arguments, arguments.tensors, axes)
    with suppress(ArgandError):
        return _traced(module, arguments, enlarged, axes)
    return _traced(module, arguments, arguments.tensors, axes, oblivious=True)


def _traced(
    module: Any,
    arguments: Arguments,
    tensors: Mapping[str, Tensor],
    axes: Sequence[dynamic.Axis],
    oblivious: bool = False,
) -> Captured:
    call = _Call(module, arguments, axes)
    examples = tuple(map(fresh_copy, tensors.values()))
    shapes = {"tensors": tuple(dynamic.hints(axes, list(arguments.tensors)))} if axes else None
    token = exporter.set(custom.export_call)
    try:
        with torch.no_grad(), size_oblivious(oblivious), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The tensor attributes? ")
            warnings.filterwarnings("ignore", category=FutureWarning)
            with evaluating(module):
                program = torch.export.export(
                    _Holder(module, call), examples, dynamic_shapes=shapes, strict=False
                )
            _refuse_hidden_state(program, call.reassigned)
            if _mutates(program):
                program = program.run_decompositions({})
    except ArgandError:
        raise
    except Exception as error:
        place = places.of_frames(traceback.extract_tb(error.__traceback__))
        raise Unsupported(
            f"PyTorch cannot capture the module.{places.quoted(place)}\n{_cause(error)}"
        ) from error
    finally:
        exporter.reset(token)
    return Captured(program, call.result, oblivious)


def fresh_copy(tensor: Tensor) -> Tensor:
    """A plain tensor of its own. PyTorch would take one tensor that is given twice for one input."""
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


def weight_name(target: str) -> str:
    """A parameter's or a buffer's name as the user's module has it."""
    return target.removeprefix("module.")


@contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Put a module in evaluation mode for a while, and then undo that and whatever it assigned to itself."""
    tables = [table for part in _parts(module).values() for table in (vars(part), part._buffers)]
    saved = [dict(table) for table in tables]
    try:
        if tables:
            module.eval()
        yield
    finally:
        for table, entries in zip(tables, saved):
            table.clear()
            table.update(entries)


def _parts(module: Any) -> dict[str, torch.nn.Module]:
    return dict(module.named_modules()) if isinstance(module, torch.nn.Module) else {}


class _Call:
    """The user's call, as one that takes and returns only tensors."""

    def __init__(self, module: Any, arguments: Arguments, axes: Sequence[dynamic.Axis]) -> None:
        self._module, self._arguments, self._axes = module, arguments, axes
        self.result: Tree = Constant()
        self.reassigned: set[str] = set()
        """The tensor attributes that the call replaced, and that cannot be state."""

    def __call__(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        inputs = dict(zip(self._arguments.tensors, tensors))
        dynamic.relate(self._axes, inputs)
        args, kwargs = self._arguments.rebuild(tensors)
        before = _tensor_attributes(self._module)
        with _Interceptor(self._axes, inputs):
            result = self._module(*args, **kwargs)
        dynamic.require_free(self._axes, inputs, None)
        found: dict[str, Any] = {}
        self.result = flatten(result, RESULT, found)
        outputs = tuple(_as_output(path, value) for path, value in found.items())
        after = _tensor_attributes(self._module)
        self.reassigned = {name for name, old in before.items() if after.get(name) is not old}
        assigned = [
            name for name in sorted(self.reassigned) if self._can_hold(name, before[name], after.get(name))
        ]
        if assigned:
            # PyTorch sees an assignment only to a buffer of the outermost module, so each becomes a write in
            # place. Whatever may be a view of a buffer's old value is copied first.
            outputs, news = tuple(x.clone() for x in outputs), [after[name].clone() for name in assigned]
            for name, new in zip(assigned, news):
                owner, _, key = name.rpartition(".")
                self._module.get_submodule(owner)._buffers[key] = before[name].copy_(new)
            self.reassigned.difference_update(assigned)
        return outputs

    def _can_hold(self, name: str, old: Tensor, new: Tensor | None) -> bool:
        owner, _, key = name.rpartition(".")
        is_buffer = key in self._module.get_submodule(owner)._buffers
        return is_buffer and new is not None and old.dtype == new.dtype and same_shape(old.shape, new.shape)


class _Holder(torch.nn.Module):
    """What PyTorch is given: the call, with the module in which it is to find parameters and buffers."""

    def __init__(self, module: Any, call: _Call) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.call(tensors)


class _Interceptor(TorchFunctionMode):
    """Sees each of the module's calls to PyTorch: notes its line, and puts a stand-in in its place."""

    def __init__(self, axes: Sequence[dynamic.Axis], inputs: Mapping[str, Tensor]) -> None:
        super().__init__()
        self._axes, self._inputs = axes, inputs

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.compiler.is_dynamo_compiling():  # It traces this very method, in the body of a torch.cond.
            return function(*args, **(kwargs or {}))
        place = places.current()
        with torch.fx.traceback.preserve_node_meta(), torch.fx.traceback.annotate({places.ANNOTATION: place}):
            result = _STAND_INS.get(function, function)(*args, **(kwargs or {}))
        dynamic.require_free(self._axes, self._inputs, place)
        return result


def _as_output(path: str, value: Any) -> Tensor:
    if isinstance(value, SYMBOLIC):
        return torch.scalar_tensor(value, dtype=_SCALAR_DTYPES[type(value)])  # type: ignore[arg-type]
    if not isinstance(value, Tensor):
        raise InvalidArgument(
            f"the module's {path!r} is a {type(value).__name__}. It may return tensors, numbers, strings, "
            "None, and dicts, lists, tuples, named tuples and dataclasses of those"
        )
    return value


def _tensor_attributes(module: Any) -> dict[str, Tensor]:
    return {
        join(prefix, name): value
        for prefix, part in _parts(module).items()
        for name, value in {**vars(part), **part._buffers}.items()
        if isinstance(value, Tensor)
    }


def _refuse_hidden_state(program: ExportedProgram, reassigned: set[str]) -> None:
    placeholders = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, placeholders):
        name = weight_name(spec.target or "")
        if name in reassigned and node.users:
            cure = (
                "A buffer must keep its shape and dtype. Pass state that grows as an argument, and return it"
                if spec.kind is InputKind.BUFFER
                else "Make it a buffer with register_buffer, and it becomes state"
            )
            raise Unsupported(
                f"the module reads its attribute {name!r} and then replaces it, which the file would forget."
                f"{places.quoted(places.of_node(next(iter(node.users))))}\n{cure}"
            )


def _mutates(program: ExportedProgram) -> bool:
    """Whether the graph writes to a tensor. If not, a second tracing is saved, and operators stay whole."""
    graphs = [part.graph for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    return any(map(_writes, (node for graph in graphs for node in graph.nodes)))


def _writes(node: torch.fx.Node) -> bool:
    if not isinstance(node.target, OpOverload) or node.target is torch.ops.aten.detach_.default:
        return False
    # These update their running statistics, though their schemas do not say so.
    if node.target in (torch.ops.aten.batch_norm.default, torch.ops.aten.instance_norm.default):
        return bool(node.args[5] and node.args[3] is not None)
    return node.target._schema.is_mutable


def _cause(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return "It branches on the values in a tensor. Use torch.where or torch.cond"
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10) * 2)[0]}"
