"""Capturing a module as a graph of PyTorch's operators, with flat inputs and outputs and no mutation."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from argand.model.signature import Constant, Tree
from argand.ops.framework.on_torch import exporter
from argand.pytorch import custom, dynamic, places, progress
from argand.pytorch.assumptions import Assumptions
from argand.pytorch.derivatives import cannot_follow, taping_derivatives
from argand.pytorch.haste import remembering_arithmetic
from argand.pytorch.intercept import Interceptor
from argand.pytorch.internals import (
    FakeTensorMode,
    GuardOnDataDependentSymNode,
    OpOverload,
    Verifier,
    detect_fake_mode,
    tracing,
)
from argand.pytorch.keeping import Keeper, kept
from argand.pytorch.loops.rolling import Rolling
from argand.pytorch.memos import memos_among, parts, tensor_attributes
from argand.pytorch.numbers import complex_arithmetic
from argand.pytorch.redirect import Redirection
from argand.pytorch.rules.packed import packed_unchecked
from argand.pytorch.scripted import interpreted
from argand.pytorch.sizes import SYMBOLIC, same_shape, size_oblivious
from argand.pytorch.structure import Arguments, flatten, fresh_copy
from argand.pytorch.symbolic import exact_arithmetic
from argand.pytorch.values import Origin, Values
from argand.pytorch.weights import movable, untie_buffers
from argand.types.errors import ArgandError, InvalidArgument, Unsupported

RESULT = "output"
"""The path of what the module returns."""

_SCALAR_DTYPES = dict(zip(SYMBOLIC, (torch.int64, torch.float64, torch.bool)))


@dataclass(frozen=True)
class Captured:
    program: ExportedProgram
    """It takes the arguments' tensors, and returns those of `result`, in order."""
    result: Tree
    fake_mode: FakeTensorMode
    assumptions: Assumptions
    """Translating the program adds to them."""
    memos: Collection[str]
    """The buffers that the program updates, and that are not state."""
    oblivious: bool
    """Whether PyTorch was told to assume nothing from a size of 0 or 1."""


class _Again(BaseException):
    """The capture has learnt something that it needed from the start. No module catches this."""


class Capturer:
    """Captures one module, at any sizes. What one attempt learns of the module serves the later ones."""

    def __init__(self, module: Any, arguments: Arguments, axes: Sequence[dynamic.Axis]) -> None:
        self.module, self.arguments, self.axes = module, arguments, axes
        self.redirection, self.rolling = Redirection(), Rolling()
        self._promoted: set[str] = set()
        """The plain attributes that a call writes to, which PyTorch allows only of buffers."""
        self.state: set[str] = set()
        """The tensors that carry something from call to call, and so are no constants."""

    def example(self) -> Captured:
        """PyTorch fixes an axis whose example is of size 0 or 1, so such an axis is traced at a larger size.

        The module may refuse that, if unrelated names hide related sizes. Only then is PyTorch's oblivious
        mode used, in which it gets some shapes wrong.
        """
        tensors = self.arguments.tensors
        enlarged = dynamic.resized(self.axes, tensors, lambda size: max(size, 2))
        if enlarged is None:
            return self.at(tensors)
        with suppress(ArgandError):
            return self.at(enlarged)
        return self.at(tensors, oblivious=True)

    def at(self, tensors: Mapping[str, Tensor], oblivious: bool = False) -> Captured:
        progress.begin("capturing")
        token = exporter.set(custom.export_call)
        try:
            while True:
                with suppress(_Again), torch.no_grad(), size_oblivious(oblivious), _unhindered():
                    return self._attempt(tensors, oblivious)
        except ArgandError:
            raise
        except Exception as error:
            place = places.of_error(error)
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10) * 2)[0]}"
            raise Unsupported(f"PyTorch cannot capture the module.{places.quoted(place)}\n{cause}") from error
        finally:
            exporter.reset(token)

    def _attempt(self, tensors: Mapping[str, Tensor], oblivious: bool) -> Captured:
        axes = [axis for axis in self.axes if oblivious or axis.size(tensors) > 1]
        shapes = {"tensors": tuple(dynamic.hints(axes, list(tensors)))} if axes else None
        examples = tuple(map(fresh_copy, tensors.values()))
        with (
            kept(self.module) as keeper,
            self.redirection.applied(),
            exact_arithmetic(),
            interpreted(),
            packed_unchecked(),
        ):
            for part in parts(self.module).values():
                part._non_persistent_buffers_set.clear()  # PyTorch would take those for constants.
            for owner, _, name in (path.rpartition(".") for path in self._promoted):
                part = self.module.get_submodule(owner)
                part._buffers[name] = vars(part).pop(name)
            call = _Call(self, tensors, keeper)
            try:
                program = torch.export.export(
                    _Holder(self.module, call), examples, dynamic_shapes=shapes, strict=False
                )
            except RuntimeError as error:
                if call.differentiated:  # What autograd saved is missing from the graph.
                    raise cannot_follow(call.differentiated) from error
                raise
        written = _written_constants(program)
        if attributes := written.keys() & tensor_attributes(self.module).keys():
            self._promoted |= attributes
            raise _Again
        for writer in written.values():
            raise Unsupported(
                "the module writes to a tensor that outlives the call, and that it does not hold."
                f"{places.quoted(places.of_node(writer))}\n"
                "Export a torch.nn.Module that has the tensor as a buffer, or its owner as a part"
            )
        forgotten = _read(program, call.reassigned | self._promoted, self._promoted)
        if _mutates(program):
            untie_buffers(program)
            program.example_inputs = None  # With them, it would ask its own assumptions over again.
            with remembering_arithmetic():
                program = program.run_decompositions({})

        changed = {*forgotten, *map(weight_name, program.graph_signature.buffers_to_mutate.values())}
        candidates = [name for name in changed - self.state if call.origin_of(name) is not Origin.DATA]
        memos = memos_among(candidates, changed, self.module, self.arguments)
        for name in forgotten.keys() - memos:
            raise forgotten[name]
        is_news, self.state = not changed - memos <= self.state, self.state | (changed - memos)
        if is_news and call.values.evaluated:  # What was taken for a constant may have been state.
            raise _Again
        return Captured(program, call.result, call.fake_mode, call.assumptions, memos, oblivious)


@contextmanager
def _unhindered() -> Iterator[None]:
    """Leave out what PyTorch does only for programs that it runs itself.

    It would solve the assumptions for ranges, which can take minutes, and refuse a logarithm of a size.
    """
    with (
        mock.patch.object(tracing, "produce_guards_and_solve_constraints", lambda **_: None),
        mock.patch.object(Verifier, "check", lambda *_: None),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "The tensor attributes? |The .grad attr|Attempted to insert a get_attr"
        )
        warnings.filterwarnings("ignore", category=FutureWarning)
        yield


def weight_name(target: str) -> str:
    """A parameter's or a buffer's name as the user's module has it."""
    return target.removeprefix("module.")


class _Call:
    """The user's call, as one that takes and returns only tensors."""

    fake_mode: Any
    assumptions: Assumptions

    def __init__(self, capturer: Capturer, examples: Mapping[str, Tensor], keeper: Keeper) -> None:
        self._capturer, self._module, self._keeper = capturer, capturer.module, keeper
        self._examples, self._weights = examples, _weights(self._module)
        self._after: dict[str, Tensor] = {}
        self.values = Values()
        self.result: Tree = Constant()
        self.differentiated: places.Place | None = None
        """Where a call that has run to its end called autograd."""
        self.reassigned: set[str] = set()
        """The tensor attributes that the call replaced, and that cannot be state."""

    def origin_of(self, name: str) -> Origin:
        """Of what an attribute holds after the call."""
        return self.values.of(self._after[name]).origin if name in self._after else Origin.DATA

    def __call__(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        inputs = dict(zip(self._examples, tensors))
        self._start(inputs)
        args, kwargs = self._capturer.arguments.rebuild(tensors)
        before = tensor_attributes(self._module)
        found: dict[str, Any] = {}
        try:
            with (
                movable(),
                complex_arithmetic(),
                taping_derivatives(),
                Interceptor(self.values, self.assumptions, self._keeper) as interceptor,
                self.assumptions.asked_by(module=True),
                self.assumptions.hearing_comparisons(),
                self._capturer.rolling.applied(self.assumptions.indices, self._redirect),
            ):
                self.result = flatten(self._module(*args, **kwargs), RESULT, found)
        except Exception as error:
            self._redirect(places.frames_of(error))
            if isinstance(error, GuardOnDataDependentSymNode):  # PyTorch would print its graph.
                raise RuntimeError(str(error)).with_traceback(error.__traceback__) from None
            raise
        self.differentiated = interceptor.differentiated
        self.assumptions.require_free()
        return self._with_assignments(before, tuple(_as_output(path, value) for path, value in found.items()))

    def _start(self, inputs: Mapping[str, Tensor]) -> None:
        for path, x in inputs.items():
            self.values.start(x, self._examples[path], Origin.DATA)
        for name, x in _weights(self._module).items():
            origin = Origin.DATA if name in self._capturer.state else Origin.CONSTANTS
            self.values.start(x, self._weights[name], origin)
        self.fake_mode = detect_fake_mode()
        environment = self.fake_mode.shape_env
        self.assumptions = Assumptions(environment, self.values, self._capturer.axes, inputs, self._examples)
        self.assumptions.before_fixing = lambda: self._redirect(places.frames())

    def _redirect(self, frames: Iterable[FrameType]) -> None:
        """Start again, if the innermost of the module's frames calls such a function as `int`."""
        if (frame := places.users_frame(frames)) and self._capturer.redirection.extend(frame):
            raise _Again

    def _with_assignments(
        self, before: Mapping[str, Tensor], outputs: tuple[Tensor, ...]
    ) -> tuple[Tensor, ...]:
        """PyTorch sees an assignment only to a buffer of the outermost module, so each becomes a write."""
        after = self._after = tensor_attributes(self._module)
        self.reassigned = {name for name, old in before.items() if after.get(name) is not old}
        assigned = [
            name for name in sorted(self.reassigned) if self._can_hold(name, before[name], after.get(name))
        ]
        if assigned:
            # Whatever may be a view of a buffer's old value is copied first.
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


def _weights(module: Any) -> dict[str, Tensor]:
    parameters = module.named_parameters(remove_duplicate=False) if parts(module) else ()
    return tensor_attributes(module) | dict(parameters)


def _as_output(path: str, value: Any) -> Tensor:
    if isinstance(value, SYMBOLIC):
        return torch.scalar_tensor(value, dtype=_SCALAR_DTYPES[type(value)])  # type: ignore[arg-type]
    if not isinstance(value, Tensor):
        raise InvalidArgument(
            f"the module's {path!r} is a {type(value).__name__}. It may return tensors, numbers, strings, "
            "None, and dicts, lists, tuples, named tuples and dataclasses of those"
        )
    return value


def _read(program: ExportedProgram, reassigned: set[str], promoted: set[str]) -> dict[str, Unsupported]:
    """The attributes that are read before they are changed, each with the refusal if it is no memo."""
    found = {}
    placeholders = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, placeholders):
        name = weight_name(spec.target or "")
        if name in reassigned and node.users:
            cure = (
                "A buffer must keep its shape and dtype. Pass state that grows as an argument, and return it"
                if spec.kind is InputKind.BUFFER and name not in promoted
                else "Make it a buffer with register_buffer, and it becomes state"
            )
            found[name] = Unsupported(
                f"the module reads its attribute {name!r} and then changes it, which the file would forget."
                f"{places.quoted(places.of_node(next(iter(node.users))))}\n{cure}"
            )
    return found


def _written_constants(program: ExportedProgram) -> dict[str, torch.fx.Node]:
    """The tensors that are no buffers, each with a node that writes to it, directly or through a view."""
    bases = {
        node: weight_name(spec.target or "")
        for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder"))
        if spec.kind is InputKind.CONSTANT_TENSOR
    }
    written = {}
    for node in program.graph.nodes:
        if node.args and isinstance(source := node.args[0], torch.fx.Node) and source in bases:
            if getattr(node.target, "is_view", False):
                bases[node] = bases[source]
            elif _writes(node):
                written[bases[source]] = node
    return written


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
