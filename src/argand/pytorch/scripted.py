"""TorchScript, scripted or traced, run as Python while a module is captured.

PyTorch's own interpreter takes sizes for plain numbers and hides its calls. This one makes each call as the
module's source would, so that sizes stay symbolic, stand-ins apply, and loops are rolled.
"""

from __future__ import annotations

import itertools
import operator
import re
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from argand.pytorch.loops.sequences import ROLL, Lazy, is_long
from argand.pytorch.symbolic import PLAIN_FUNCTIONS

_int, _float, _len = (PLAIN_FUNCTIONS[name] for name in ("int", "float", "len"))
_ENDLESS = 2**63 - 1
"""The count of a `while`."""

_STOOD_IN_FOR = """
    lstm gru rnn_tanh rnn_relu istft as_strided stack cat unbind split chunk
    _pack_padded_sequence _pad_packed_sequence
    fake_quantize_per_tensor_affine fake_quantize_per_channel_affine fused_moving_avg_obs_fake_quant
"""
"""Export knows these as functions of `torch`, and not as operators."""


def _raise(message: str, *_: Any) -> None:
    raise RuntimeError(message)


def _divided(left: Any, right: Any, rounding: str | None = None) -> Any:
    return left // right if rounding == "floor" else _int(left / right) if rounding else left / right


def _stft(x: Tensor, *settings: Any) -> Tensor:
    # The source has padded the signal already, unless it calls the form that takes `center`.
    centring = [] if any(isinstance(setting, str) for setting in settings) else [False, "reflect"]
    return torch.stft(x, *settings[:4], *centring, *settings[4:])


# What these do to anything, by the last part of their names.
_ALWAYS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("unchecked_cast", "NumToTensor", "ScalarImplicit", "wait"), lambda x: x),
    **dict.fromkeys(("Uninitialized", "warn", "Print", "Enter", "Exit"), lambda *_: None),
    **dict.fromkeys(("TupleIndex", "__getitem__"), operator.getitem),
    **dict.fromkeys(("Int", "IntImplicit"), _int),
    **dict.fromkeys(("Float", "FloatImplicit"), _float),
    **{name: operator.attrgetter(name) for name in ("dtype", "layout", "data", "requires_grad")},
    **{name: operator.attrgetter(name) for name in ("is_cuda", "is_cpu", "is_nested", "is_sparse", "type")},
    **{name: getattr(torch, name) for name in _STOOD_IN_FOR.split()},
    "Bool": bool,
    "device": lambda x: x.device if isinstance(x, Tensor) else torch.device(x),
    "len": _len,
    "list": lambda items: items[:],
    "dim": Tensor.dim,
    "numel": Tensor.numel,
    "size": lambda x, *axis: x.size(*axis) if axis else list(x.shape),
    "stride": lambda x, *axis: x.stride(*axis) if axis else list(x.stride()),
    "item": Tensor.item,
    "tolist": lambda x, *_: x.tolist(),
    "tensor": lambda data, dtype, *_: torch.tensor(data, dtype=_dtype(dtype)),
    "stft": _stft,
    "_convolution": lambda *args: torch.convolution(*args[:9]),
    "ListConstruct": lambda *items: list(items),
    "DictConstruct": lambda *items: dict(zip(items[::2], items[1::2])),
    "RaiseException": _raise,
    "format": lambda text, *_: text,  # It words an error. Sizes in it would be fixed.
    "__is__": operator.is_,
    "__isnot__": operator.is_not,
    "__not__": operator.not_,
    "__contains__": operator.contains,
    "_set_item": operator.setitem,
    "__derive_index": lambda index, start, step: start + index * step,
    "__range_length": lambda start, stop, step: torch.sym_max(
        (stop - start + step - (1 if step > 0 else -1)) // step, 0
    ),
}
# What these do to numbers, lists and dicts.
_ON_PLAIN: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pow", "abs")},
    **{
        name: PLAIN_FUNCTIONS[f"math.{name}"]
        for name in ("sqrt", "log", "exp", "sin", "cos", "ceil", "floor")
    },
    **{
        name: lambda x, *rest, name=name: getattr(x, name)(*rest)
        for name in ("append", "extend", "insert", "pop", "reverse", "get")
    },
    **{name: lambda x, name=name: list(getattr(x, name)()) for name in ("keys", "values", "items")},
    **dict.fromkeys(
        ("add", "add_"), lambda left, right, scale=1: left + (right if scale == 1 else right * scale)
    ),
    **dict.fromkeys(("sub", "sub_"), lambda left, right, scale=1: left - right * scale),
    **dict.fromkeys(("mul", "mul_"), operator.mul),
    **dict.fromkeys(("floordiv", "floor_divide"), operator.floordiv),
    "rsub": lambda left, right, scale=1: right - left * scale,
    "div": _divided,
    "remainder": operator.mod,
    "__and__": operator.and_,
    "__or__": operator.or_,
    "min": lambda *numbers: min(*numbers),  # PyTorch replaces the two while it captures.
    "max": lambda *numbers: max(*numbers),
    "slice": lambda items, *bounds: items[slice(*(None if bound == _ENDLESS else bound for bound in bounds))],
}


@contextmanager
def interpreted() -> Iterator[None]:
    """Meanwhile, TorchScript functions and methods that this export calls come here."""

    def patched(kind: Any) -> Any:
        original = kind.__call__

        def call(function: Any, *args: Any, **kwargs: Any) -> Any:
            return _called(function, args, kwargs) if ROLL.get() else original(function, *args, **kwargs)

        return mock.patch.object(kind, "__call__", call)

    with patched(torch.ScriptMethod), patched(torch.jit.ScriptFunction):
        yield


def _called(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    given = [function.owner, *args] if isinstance(function, torch.ScriptMethod) else list(args)
    for formal in function.schema.arguments[len(given) :]:
        if formal.name not in kwargs and not formal.has_default_value():
            raise TypeError(f"{function.name}() lacks its argument {formal.name!r}")
        given.append(kwargs.get(formal.name, formal.default_value))
    return _run(function.inlined_graph, given, {})[0]


def _run(block: Any, inputs: Sequence[Any], outer: dict[int, Any]) -> list[Any]:
    values = outer | {formal.unique(): value for formal, value in zip(block.inputs(), inputs)}
    for node in block.nodes():
        results = _results(node, [values[operand.unique()] for operand in node.inputs()], values)
        values.update(zip((output.unique() for output in node.outputs()), results))
    return [values[output.unique()] for output in block.outputs()]


def _results(node: Any, operands: list[Any], values: dict[int, Any]) -> Sequence[Any]:
    match node.kind().partition("::")[2]:
        case "Constant":
            return [None if node.output().type().kind() == "FunctionType" else node.output().toIValue()]
        case "GetAttr":
            return [operands[0].getattr(node.s("name"))]
        case "SetAttr":
            operands[0].setattr(node.s("name"), operands[1])
            return []
        case "If":
            return _run(list(node.blocks())[not operands[0]], [], values)
        case "Loop":
            return _looped(next(node.blocks()), values, *operands)
        case "fork":  # The task is done at once, and its result stands for its future.
            torch._C._jit_pass_inline(task := node.g("Subgraph").copy())
            return _run(task, operands, {})
        case "TupleConstruct":
            names = _field_names(node.output().type().str())
            return [namedtuple("Result", names)(*operands) if names else tuple(operands)]
        case "TupleUnpack" | "ListUnpack":
            return list(operands[0])
        case "ConstantChunk":
            return operands[0].chunk(node.i("chunks"), node.i("dim"))
        case "PythonOp":
            result = node.pyobj()(*operands)
        case name:
            result = _applied(node, name, operands)
    return result if node.outputsSize() > 1 else [result]


def _field_names(kind: str) -> list[str]:
    """From a type such as `NamedTuple(level : Tensor, parts : (int, int))`."""
    depths = list(itertools.accumulate((letter == "(") - (letter == ")") for letter in kind))
    return [
        found[1] for found in re.finditer(r"(\w+) : ", kind) if depths[found.start()] == 1
    ] * kind.startswith("Named")


def _looped(body: Any, values: dict[int, Any], count: Any, goes_on: Any, *state: Any) -> Sequence[Any]:
    roll, is_for = ROLL.get(), next(body.outputs()).node().kind() == "prim::Constant" and goes_on is True
    if roll and is_for and is_long(count):
        for index in roll.turns(Lazy(count, lambda index: index)):
            state = tuple(_run(body, [index, *state], values)[1:])
        return state
    for index in itertools.count():
        if not (goes_on and index < count):
            break
        goes_on, *state = _run(body, [index, *state], values)  # type: ignore[assignment]
    return state


def _applied(node: Any, name: str, operands: list[Any]) -> Any:
    if name in _ALWAYS:
        return _ALWAYS[name](*operands)
    # A trace takes sizes for tensors with no axes, and so holds numbers as constants of that kind.
    is_constant = [
        x.node().kind() == "prim::Constant" and getattr(y, "ndim", 1) == 0
        for x, y in zip(node.inputs(), operands)
    ]
    if name in _ON_PLAIN and not (isinstance(operands[0], Tensor) and not is_constant[0]):
        numbers = [x.item() if known else x for x, known in zip(operands, is_constant)]
        if isinstance(operands[0], list | dict) or not any(isinstance(x, Tensor) for x in numbers):
            return _ON_PLAIN[name](*numbers)
    if node.schema() == "(no schema)":
        raise NotImplementedError(
            f"TorchScript's {node.kind()} has no translation. Export the module's source"
        )
    schema = torch._C.parse_schema(node.schema())
    op = getattr(
        getattr(getattr(torch.ops, node.kind().partition("::")[0]), name), schema.overload_name or "default"
    )
    given = [
        (formal, _converted(value, str(formal.real_type)))
        for formal, value in zip(schema.arguments, operands)
    ]
    return op(
        *(x for formal, x in given if not formal.kwarg_only), **{f.name: x for f, x in given if f.kwarg_only}
    )


def _converted(value: Any, kind: str) -> Any:
    """TorchScript has integers for dtypes and their like, and we have numbers for a trace's sizes."""
    if isinstance(value, Tensor) and kind in ("number", "Optional[number]"):
        return value.item()
    if value is None or isinstance(value, Tensor):
        return value
    if kind == "Tensor":
        return torch.scalar_tensor(
            value, dtype=torch.int64 if isinstance(value, int | torch.SymInt) else torch.float64
        )
    if "ScalarType" in kind:
        return _dtype(value)
    if "MemoryFormat" in kind:
        return (torch.contiguous_format, torch.preserve_format, torch.channels_last, torch.channels_last_3d)[
            value
        ]
    return torch.strided if "Layout" in kind else value


def _dtype(code: Any) -> Any:
    return _DTYPES[code] if isinstance(code, int) else code


_KINDS = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.bfloat16]
_KINDS += [torch.float16, torch.float32, torch.float64, torch.complex64, torch.complex128]
_DTYPES = {torch.ops.prim.dtype(torch.empty(0, dtype=dtype)): dtype for dtype in _KINDS}
