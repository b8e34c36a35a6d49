"""The slots for types and shapes."""

from __future__ import annotations

from argand.abi.host.writing import (
    Int,
    allocated,
    below,
    end_of,
    function,
    libc,
    need,
    new,
    plain_slot,
    put,
    slot,
    text,
)
from argand.abi.records import Shape, words_at
from argand.llvm.language import Var, Variable, loop, select, when
from argand.types import dtypes, limits

ONNX_TYPE_TENSOR = 1


def check_sizes(sizes: Var, rank: Var) -> None:
    need(below(rank, limits.RANK + 1), f"rank %zu is past the limit of {limits.RANK}", rank)
    need(sizes.differs(0) | rank.equals(0), "its array is null")


def check_dtype(code: Var, least: int = 1) -> None:
    need((code >= least) & (code <= len(dtypes.ALL)), "%zd is not a type of element", code)


def set_sizes(shape: Shape, sizes: Var, rank: Var) -> None:
    shape.rank, shape.is_unranked = rank, 0
    with loop(rank) as axis:
        words_at(shape.sizes)[axis] = words_at(sizes)[axis]


def copied(shape: Shape) -> Shape:
    """It serves for a tensor's too."""
    copy = CreateTensorTypeAndShapeInfo()
    set_sizes(copy, shape.sizes, shape.rank)
    copy.dtype, copy.is_unranked = shape.dtype, shape.is_unranked
    with when(shape.names.differs(0)):
        _set_names(copy, shape.names, shape.rank)
    return copy


def _set_names(shape: Shape, names: Var, rank: Var) -> None:
    copies = allocated(libc("calloc", limits.RANK, 8))
    with loop(rank) as axis, when((name := words_at(names)[axis]).differs(0)):
        words_at(copies)[axis] = libc("strdup", name)
    free_names(shape)
    shape.names = copies


@function
def free_names(shape: Shape) -> None:
    with when(shape.names.differs(0)):
        with loop(limits.RANK) as axis:
            libc("free", words_at(shape.names)[axis])
        libc("free", shape.names)


@slot
def CreateTensorTypeAndShapeInfo() -> Shape:
    shape = new(Shape, spare=limits.RANK)
    shape.sizes = end_of(shape)
    return shape


@slot
def CastTypeInfoToTensorInfo(info: Shape) -> Shape:
    return info


@slot
def GetOnnxTypeFromTypeInfo(info: Shape) -> Int:
    return ONNX_TYPE_TENSOR  # type: ignore[return-value]


@slot
def GetTensorElementType(info: Shape) -> Int:
    return info.dtype


@slot
def SetTensorElementType(info: Shape, code: Int) -> None:
    check_dtype(code, least=0)
    info.dtype = code


@plain_slot
def TensorTypeAndShape_HasShape(info: Shape) -> Var:
    return info.is_unranked.equals(0)


@slot
def GetDimensionsCount(info: Shape) -> Var:
    return info.rank


def _as_many_as_fit(info: Shape, capacity: Var) -> Var:
    return select(below(capacity, info.rank), capacity, info.rank)


@slot
def GetDimensions(info: Shape, out: Var, capacity: Var) -> None:
    put(out, info.sizes, 8 * _as_many_as_fit(info, capacity))


@slot
def SetDimensions(info: Shape, sizes: Var, rank: Var) -> None:
    check_sizes(sizes, rank)
    set_sizes(info, sizes, rank)


@slot
def GetSymbolicDimensions(info: Shape, out: Var, capacity: Var) -> None:
    with loop(_as_many_as_fit(info, capacity)) as axis:
        need(out.differs(0), "the pointer for its result is null")
        words_at(out)[axis] = text("")
        with when(info.names.differs(0)), when((name := words_at(info.names)[axis]).differs(0)):
            words_at(out)[axis] = name


@slot
def SetSymbolicDimensions(info: Shape, names: Var, rank: Var) -> None:
    check_sizes(names, rank)
    _set_names(info, names, rank)


@slot
def GetTensorShapeElementCount(info: Shape) -> Var:
    count = Variable(1)
    with loop(info.rank) as axis:
        size = words_at(info.sizes)[axis]
        count.value = select((size < 0) | (count.value < 0), -1, count.value * size)
    return count.value
