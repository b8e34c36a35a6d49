"""The slots for tensors of strings."""

from __future__ import annotations

from argand.abi.host.writing import allocated, below, function, libc, need, passing_on, put, slot, text
from argand.abi.records import Tensor, words_at
from argand.llvm.language import Pointer, Var, Variable, loop, minimum, select, when
from argand.types import dtypes, limits

STRING, STRING_BYTES = dtypes.to_onnx(dtypes.STRING), 24
_ADDRESS, _LENGTH, _IS_OWN = range(3)


def string_at(tensor: Tensor, index: Var) -> Pointer:
    return words_at(tensor.data + STRING_BYTES * index)


@function
def set_string(tensor: Tensor, index: Var, source: Var, kept: Var, length: Var) -> None:
    """So many bytes of the source, and then zeros. There is one more, as after a `std::string`."""
    need(below(length, limits.TENSOR_BYTES), "%zu is not a possible length", length)
    copy, string = allocated(libc("calloc", length + 1, 1)), string_at(tensor, index)
    put(copy, source, kept)
    with when(string[_IS_OWN].differs(0)):
        libc("free", string[_ADDRESS])
    string[_ADDRESS], string[_LENGTH], string[_IS_OWN] = copy, length, 1


@function
def free_strings(tensor: Tensor) -> None:
    with when(tensor.dtype.equals(STRING) & tensor.data.differs(0) & tensor.data.equals(tensor.room)):
        with loop(tensor.count) as at:
            libc("free", string_at(tensor, at)[_ADDRESS])
        tensor.data = 0


def _check(tensor: Tensor) -> None:
    need(tensor.dtype.equals(STRING), "the tensor holds elements of type %zd, not strings", tensor.dtype)


def _checked(tensor: Tensor, index: Var) -> Pointer:
    _check(tensor)
    need(below(index, tensor.count), "there is no string %zu among %zu", index, tensor.count)
    return string_at(tensor, index)


@slot
def GetStringTensorDataLength(tensor: Tensor) -> Var:
    _check(tensor)
    total = Variable(0)
    with loop(tensor.count) as at:
        total.value += string_at(tensor, at)[_LENGTH]
    return total.value


@slot
def GetStringTensorContent(tensor: Tensor, out: Var, capacity: Var, offsets: Var, count: Var) -> None:
    total, start = GetStringTensorDataLength(tensor), Variable(0)
    fits = count.equals(tensor.count) & ~below(capacity, total) & (offsets.differs(0) | count.equals(0))
    need(fits, "it needs room for %zu bytes, and exactly %zu offsets", total, tensor.count)
    with loop(count) as at:
        string = string_at(tensor, at)
        words_at(offsets)[at] = start.value
        put(out + start.value, string[_ADDRESS], string[_LENGTH])
        start.value += string[_LENGTH]


@slot
def GetStringTensorElementLength(tensor: Tensor, index: Var) -> Var:
    return _checked(tensor, index)[_LENGTH]


@slot
def GetStringTensorElement(tensor: Tensor, capacity: Var, index: Var, out: Var) -> None:
    string = _checked(tensor, index)
    need(~below(capacity, string[_LENGTH]), "it needs room for %zu bytes", string[_LENGTH])
    put(out, string[_ADDRESS], string[_LENGTH])


@slot
def FillStringTensor(tensor: Tensor, texts: Var, count: Var) -> None:
    need(count.equals(tensor.count), "it is given %zu strings, and the tensor has %zu", count, tensor.count)
    need(texts.differs(0) | count.equals(0), "its array is null")
    with loop(count) as at:
        FillStringTensorElement(tensor, words_at(texts)[at], at)


@slot
def FillStringTensorElement(tensor: Tensor, given: Var, index: Var) -> None:
    _checked(tensor, index)
    length = libc("strlen", source := select(given.equals(0), text(""), given))
    passing_on(set_string(tensor, index, source, length, length))


@slot
def GetResizedStringTensorElementBuffer(tensor: Tensor, index: Var, length: Var) -> Var:
    string = _checked(tensor, index)
    passing_on(set_string(tensor, index, string[_ADDRESS], minimum(string[_LENGTH], length), length))
    return string[_ADDRESS]
