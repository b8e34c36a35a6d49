"""Signatures are read as schemas, here with annotations as strings."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, NewType, Optional, TypeVar, Unpack

import numpy as np
import numpy.typing as npt
import pytest
from typing_extensions import TypeAliasType

import argand
from argand import NodeInfo, State, Tensor
from argand.ops.catalogue import built_in_domains
from argand.types.errors import InvalidArgument

MODULE_OPS = argand.Domain("test")
T = TypeVar("T", np.int8, np.uint8)


@MODULE_OPS.op
def Same(x: Tensor) -> Tensor:
    return x


def test_type_variables_made_inside_functions():
    Outer = TypeVar("Outer", np.int8, np.uint8)

    def define():
        Inner = TypeVar("Inner", np.float16, str)

        @argand.Domain("test").op
        def Function(a: Tensor[Outer], b: Tensor[Inner] | None = None) -> tuple[Tensor[Inner], ...]: ...

        @argand.Domain("test").op
        class Class:
            def __call__(self, *a: Tensor[Outer]) -> tuple[Tensor[Inner], *tuple[Tensor[Outer], ...]]: ...

        return Function, Class

    assert [str(operator.kernels[0]) for operator in define()] == [
        "(uint8|int8, string|float16?) -> (string|float16...)",
        "(uint8|int8...) -> (string|float16, uint8|int8...)",
    ]


def test_a_decorated_function_keeps_its_schema():
    def Wrapped(x: Tensor[np.int8]) -> Tensor[np.int8]: ...

    operator = argand.Domain("test").op(functools.wraps(Wrapped)(lambda *inputs: None))
    assert (operator.name, str(operator.kernels[0])) == ("Wrapped", "(int8) -> int8")


class Parts(NamedTuple):
    kept: Tensor[T]
    count: Tensor[np.int64]


Wave = NewType("Wave", Tensor[np.float32])
Frames = TypeAliasType("Frames", list[Tensor[T]], type_params=(T,))


@pytest.mark.parametrize(
    ("annotation", "meaning"),
    [
        (npt.NDArray[np.float32], "float32"),
        (npt.NDArray[T], "uint8|int8"),
        (npt.NDArray, "any"),
        (np.ndarray, "any"),
        (Annotated[Tensor[np.float16], "samples"], "float16"),
        (Wave, "float32"),
        (Frames[np.int8], "sequence(int8)"),
        (Tensor[np.float32] | Tensor[np.int8], "float32|int8"),
        (Tensor["np.float32"], "float32"),
        (Tensor[np.dtype("int16")], "int16"),
        (Tensor[bytes], "string"),
        (Tensor[np.unsignedinteger[Any]], "one of 6 dtypes"),
        (Optional["Tensor[str]"], "string?"),
        (Sequence[Mapping[str, Tensor[T]]], "sequence(map(str, uint8|int8))"),
        (dict[int, str], "map(int, string)"),
        (Parts, "(uint8|int8, int64)"),
        (tuple[Wave, Unpack[tuple[Tensor, ...]]], "(float32, any...)"),  # noqa: UP044
    ],
)
def test_each_way_to_spell_a_type(annotation, meaning):
    def Op(): ...

    Op.__annotations__["return"] = annotation
    assert str(argand.Domain("test").op(Op).kernels[0]) == f"() -> {meaning}"


class Scaler:
    factor = 2

    def __call__(self, x: Tensor[T], *, shift: int = 0) -> Tensor[T]:
        return x * self.factor + shift


class StaticScaler:
    @staticmethod
    def __call__(x: Tensor[T], *, shift: int = 0) -> Tensor[T]:
        return x * 2 + shift


def scale(x: Tensor[T], *, table, shift: int = 0) -> Tensor[T]:
    return x * table["factor"] + shift


@pytest.mark.parametrize(
    "definition",
    [Scaler, Scaler(), Scaler().__call__, StaticScaler, functools.partial(scale, table={"factor": 2})],
)
def test_each_kind_of_callable(definition):
    operator = argand.Domain("test").op(definition)
    assert list(operator.kernels[0].attributes) == ["shift"]
    assert operator(np.int8([3]), shift=1).tolist() == [7]


def unannotated(x) -> Tensor: ...
def no_result(x: Tensor): ...
def attribute_as_input(x: Tensor, scale: float) -> Tensor: ...
def python_dtype(x: Tensor[float]) -> Tensor: ...
def undefined(x: Tensor[Missing]) -> Tensor: ...  # noqa: F821
def odd_attribute(x: Tensor, *, table: dict[str, int]) -> Tensor: ...
def wrong_default(x: Tensor, *, mode: Literal["a", "b"] = "c") -> Tensor: ...
def input_default(x: Tensor = 1) -> Tensor: ...
def tied_union(x: Tensor[T] | Tensor[np.int8]) -> Tensor: ...
def no_onnx_dtype(x: Tensor[np.datetime64]) -> Tensor: ...
async def awaited(x: Tensor) -> Tensor: ...
def no_outputs(x: Tensor) -> tuple[()]: ...


class StateAtSetUp:
    def __init__(self, state: State): ...
    def __call__(self, x: Tensor) -> Tensor: ...


class NotCallable: ...


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (unannotated, r"unannotated \(test_schema.py:\d+\), parameter 'x': it has no annotation"),
        (no_result, "the result: it has no annotation"),
        (attribute_as_input, "'scale': a float cannot be an input. Put it after a `\\*`"),
        (python_dtype, "is not a dtype; use one such as np.float32"),
        (undefined, "name 'Missing' is not defined"),
        (odd_attribute, "'table': .* is not an attribute's type"),
        (wrong_default, "its default is 'c', and should be one of 'a', 'b'"),
        (input_default, "can only be None"),
        (tied_union, "Write an overload"),
        (no_onnx_dtype, "is not a dtype"),
        (awaited, "neither be async nor yield"),
        (no_outputs, "at least one output"),
        (StateAtSetUp, "'state' of __init__: a State belongs to one run"),
        (Same, "test::Same is an operator already"),
        (NotCallable, "a function or a class with __call__"),
        ("Name", r"write @ops.op\(name='Name'\)"),
    ],
)
def test_a_bad_signature_fails_at_decoration(definition, message):
    with pytest.raises(TypeError, match=message):
        argand.Domain("test").op(definition)


@pytest.mark.parametrize("attach", ["infer", "lower"])
def test_a_rule_must_fit_the_kernel(attach):
    @argand.Domain("test").op
    def Scale(x: Tensor, bias: Tensor | None = None, *, scale: float, axis: int = 0) -> Tensor: ...

    def with_node(x, bias, *, about: NodeInfo): ...

    for fitting in (lambda x, bias: x, lambda *xs, scale: 0, lambda x, bias, **all: x, with_node):
        getattr(Scale, attach)(fitting)
    for unfitting in (lambda x: x, lambda x, bias, *, scael: x, lambda x, bias, third: x):
        with pytest.raises(TypeError, match=r"does not fit it: .* takes \(x, bias, \*, scale, axis\)"):
            getattr(Scale, attach)(unfitting)


def test_versions_are_checked_at_decoration():
    ops, function = argand.Domain("test", version=2), Same.kernels[0].function
    ops.op(function)
    with pytest.raises(TypeError, match=r"defined twice; add a kernel with @Same\.overload"):
        ops.op(function)
    with pytest.raises(ValueError, match=r"since=3, which is not a version of Domain\('test', version=2\)"):
        ops.op(since=3)(function)


def test_a_module_level_domain_pickles_by_reference():
    assert pickle.loads(pickle.dumps([MODULE_OPS, Same])) == [MODULE_OPS, Same]
    with pytest.raises(pickle.PicklingError, match="only if it is a global"):
        pickle.dumps(argand.Domain("test"))


def test_a_call_from_python_chooses_as_a_node_would():
    @argand.Domain("test").op
    def Decode(x: Tensor[np.uint8], *, gain: float = 2) -> Tensor[np.float32]:
        return x * np.float32(gain)

    @Decode.overload
    def _(x: Tensor[np.uint8], *, gain: float = 2) -> Tensor[np.int8]:
        return x.view(np.int8)

    x = np.uint8([255])
    assert (Decode.returning(np.float32)(x).item(), Decode.returning(np.int8)(x).item()) == (510, -1)
    with pytest.raises(InvalidArgument, match=r"Decode\.returning"):
        Decode(x)


def test_a_call_from_python_takes_named_inputs_and_gives_arrays():
    @argand.Domain("test").op
    def Count(x: Tensor[T], skipped: Tensor | None = None, extra: Tensor[np.int64] | None = None) -> Parts:
        return x, len(x) + extra.item()

    parts = Count(np.int8([1, 2]), extra=3)
    assert (parts.kept.tolist(), parts.count.dtype, parts.count.item()) == ([1, 2], np.int64, 5)


def test_every_built_in_signature_is_a_schema():
    versions = [each for domain in built_in_domains() for each in domain.operators.values()]
    assert len(versions) > 150
    assert all(operator.kernels for each in versions for operator in each)
