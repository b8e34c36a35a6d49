"""PyTorch's symbolic numbers as ONNX nodes.

A size is computed from its simplified expression, straight from the inputs' shapes, and only once.
Every number here is a vector of one element, so that shapes need nothing but a Concat.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, reduce
from itertools import groupby
from typing import Any

import numpy as np
import sympy
import torch

from argand.model import Node
from argand.pytorch.builder import Builder
from argand.pytorch.internals import ShapeEnv, shape_config
from argand.pytorch.nodes import OPSET, Size
from argand.types import dtypes
from argand.types.dtypes import BOOL, FLOAT64, INT64, DType
from argand.types.errors import Unsupported
from argand.types.specs import TensorSpec

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)

# By the names of SymPy's and PyTorch's classes.
_DIVISIONS = {"FloorDiv": "Div", "CleanDiv": "Div", "Mod": "Mod", "PythonMod": "Mod"}
_ARITHMETIC = {name: name for name in ("Add", "Mul", "Max", "Min", "And", "Or")}
_ARITHMETIC |= {f"BitwiseFn_bitwise_{name}": f"Bitwise{name.title()}" for name in ("and", "or", "xor")}
_ON_FLOATS = {"IntTrueDiv": "Div", "FloatTrueDiv": "Div", "FloatPow": "Pow", "Pow": "Pow"}
_ON_FLOATS |= {"FloorToInt": "Floor", "floor": "Floor", "CeilToInt": "Ceil", "ceiling": "Ceil"}
_ON_FLOATS |= {"RoundToInt": "Round", "ToFloat": "Identity", "TruncToInt": "Identity"}
_ON_FLOATS |= {f"OpaqueUnaryFn_{name}": name.title() for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")}
_RELATIONS = {"==": "Equal", "<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


def expression(number: Any) -> sympy.Basic:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def own_symbol(number: Any) -> sympy.Basic:
    """What a number was when it was made, before PyTorch learnt that it equals something else."""
    term = number.node._expr
    return number.node.shape_env.unbacked_renamings.get(term, term)


def same(first: Size, second: Size) -> bool:
    """Whether two sizes are equal for every input. Unlike `==`, this assumes nothing."""
    return bool(expression(first) == expression(second))


def same_shape(first: Sequence[Size], second: Sequence[Size]) -> bool:
    return len(first) == len(second) and all(map(same, first, second))


def fixed(size: Size) -> int | None:
    """A size's value, if it is the same for every input."""
    return int(value) if (value := expression(size)).is_Integer else None


def size_oblivious(on: bool) -> Any:
    """A context in which PyTorch assumes nothing from an example's size of 0 or 1."""
    return shape_config.patch(backed_size_oblivious=on)  # type: ignore[attr-defined]


class Sizes:
    def __init__(self, builder: Builder, environment: ShapeEnv) -> None:
        self._builder, self._environment = builder, environment
        self._axes: dict[sympy.Basic, tuple[str, int]] = {}
        self._scalars: dict[sympy.Basic, str] = {}
        self.labels: dict[str, sympy.Basic] = {}
        """The expression behind each label in a spec."""

    def label(self, size: Size) -> int | str:
        if (value := fixed(size)) is not None:
            return value
        self.labels[text := _text(expression(size))] = expression(size)
        return text

    def learn_shape(self, name: str, shape: Sequence[Size]) -> None:
        """Note a value whose shape tells of symbols not seen before: an input, or the result of `nonzero`."""
        for axis, size in enumerate(shape):
            if isinstance(size, torch.SymInt):
                for term in (expression(size), own_symbol(size)):
                    is_new = not term.free_symbols <= {*self._axes, *self._scalars}
                    if is_new and (term.is_Symbol or term == expression(size)):
                        self._axes.setdefault(term, (name, axis))

    def learn_axis(self, symbol: sympy.Basic, name: str, axis: int) -> None:
        """Read a symbol from its own axis from now on, and not from one that is assumed to equal it."""
        self._axes[symbol] = name, axis

    def source(self, symbol: sympy.Basic) -> str | None:
        """The value from whose shape a symbol is read."""
        return self._axes[symbol][0] if symbol in self._axes else None

    def knows(self, term: sympy.Basic) -> bool:
        return term.free_symbols <= {
            symbol for known in (*self._axes, *self._scalars) for symbol in known.free_symbols
        }

    def learn_scalar(self, name: str, number: Any) -> None:
        """Note a vector of one element that holds a number read from data."""
        for symbol in own_symbol(number).free_symbols:  # A truth is `Eq(symbol, 1)`.
            self._scalars[self._environment.unbacked_renamings.get(symbol, symbol)] = name

    def vector(self, sizes: Sequence[Any]) -> str:
        pieces = []
        for constant, run in groupby(map(expression, sizes), lambda size: size.is_Integer):
            if constant:
                pieces.append(self._builder.constant(np.array([int(size) for size in run], INT64)))
            else:
                pieces += [self._value(size, INT64) for size in run]
        if not pieces:
            return self._builder.constant(np.zeros(0, INT64))
        return self.node("Concat", pieces, INT64, (len(sizes),), axis=0)

    def scalar(self, number: Any, dtype: DType) -> str:
        return self.node("Squeeze", [self._value(expression(number), dtype)], dtype, ())

    def truth(self, condition: Any) -> str:
        return self._value(condition, BOOL)

    def node(
        self,
        op_type: str,
        inputs: Sequence[str],
        dtype: DType,
        shape: tuple[int, ...] = (1,),
        **attributes: Any,
    ) -> str:
        node = Node(op_type, tuple(inputs), (), attributes, version=OPSET)
        return self._builder.add(node, [TensorSpec(dtype, shape)])[0]

    def _value(self, term: Any, dtype: DType) -> str:
        if not term.free_symbols:
            number = bool(term) if term.is_Boolean else int(term) if term.is_Integer else float(term)
            return self._builder.constant(np.array([number]).astype(dtype))
        return self.node("Cast", [self._compute(term)], dtype, to=dtypes.to_onnx(dtype))

    def _compute(self, term: Any) -> str:
        if term in self._axes:
            name, axis = self._axes[term]
            return self.node("Shape", [name], INT64, start=axis, end=axis + 1)
        if term in self._scalars:
            return self._scalars[term]
        if term.is_Symbol:
            return self._solved(term)
        if term.is_Relational:
            return self._relation(term)
        kind, dtype = type(term).__name__, _dtype(term)
        if kind in _DIVISIONS:
            return self._division(kind, *term.args)
        if kind == "PowByNatural":
            power = self.node("Pow", [self._value(part, FLOAT64) for part in term.args], FLOAT64)
            return self.node("Cast", [self.node("Round", [power], FLOAT64)], INT64, to=dtypes.to_onnx(INT64))
        if kind == "Abs":
            return self.node("Abs", [self._value(term.args[0], dtype)], dtype)
        if kind == "TruncToFloat":
            return self._value(term.args[0], INT64)
        if kind == "Pow" and term.exp.is_Integer and term.exp > 0:
            return self._chain("Mul", [term.base] * int(term.exp), dtype)
        if kind in _ARITHMETIC:
            return self._chain(_ARITHMETIC[kind], term.args, dtype)
        if kind in _ON_FLOATS:
            result = self.node(_ON_FLOATS[kind], [self._value(part, FLOAT64) for part in term.args], FLOAT64)
            return self.node("Cast", [result], dtype, to=dtypes.to_onnx(dtype))
        if kind == "OpaqueUnaryFn_log2":
            logarithm = self.node("Log", [self._value(term.args[0], FLOAT64)], FLOAT64)
            exact = self.node("Div", [logarithm, self._value(sympy.log(2), FLOAT64)], FLOAT64)
            return self._rounded(exact, 2**44)  # That of a power of two is then a whole number.
        if kind == "RoundDecimal":
            return self._rounded(self._value(term.args[0], FLOAT64), 10 ** int(term.args[1]))
        if kind == "Not":
            return self.node("Not", [self._value(term.args[0], BOOL)], BOOL)
        if kind == "Piecewise":
            (value, condition), *rest = term.args
            options = [self._value(option, dtype) for option in (value, sympy.Piecewise(*rest))]
            return self.node("Where", [self._value(condition, BOOL), *options], dtype)
        raise Unsupported(f"it needs the number {term}, and {kind} of a dynamic size has no translation")

    def _chain(self, op_type: str, terms: Sequence[Any], dtype: DType) -> str:
        values = [self._value(term, dtype) for term in terms]
        return reduce(lambda left, right: self.node(op_type, [left, right], dtype), values)

    def _rounded(self, value: str, steps: float) -> str:
        scale = self._builder.constant(np.array([steps], FLOAT64))
        whole = self.node("Round", [self.node("Mul", [value, scale], FLOAT64)], FLOAT64)
        return self.node("Div", [whole, scale], FLOAT64)

    def _division(self, kind: str, dividend: Any, divisor: Any) -> str:
        top, bottom = self._value(dividend, INT64), self._value(divisor, INT64)
        if divisor.free_symbols:  # A runtime may come to this before the check that rules out a zero.
            is_zero = self._relation(sympy.Eq(divisor, 0, evaluate=False))
            bottom = self.node("Where", [is_zero, self._value(sympy.S.One, INT64), bottom], INT64)
        bounds = map(self._environment.bound_sympy, (dividend, divisor))
        if kind == "FloorDiv" and not all(bound.lower >= 0 for bound in bounds):
            # ONNX's Div rounds towards zero.
            top = self.node("Sub", [top, self.node("Mod", [top, bottom], INT64)], INT64)
        return self.node(_DIVISIONS[kind], [top, bottom], INT64)

    def _relation(self, term: Any) -> str:
        if term.rel_op == "!=":
            return self.node("Not", [self._relation(sympy.Eq(*term.args, evaluate=False))], BOOL)
        dtype = FLOAT64 if FLOAT64 in map(_dtype, term.args) else INT64
        return self.node(_RELATIONS[term.rel_op], [self._value(side, dtype) for side in term.args], BOOL)

    def _solved(self, symbol: sympy.Symbol) -> str:
        """A symbol that shapes hold only in a form such as `2 * half + 1`."""
        for size in self._axes:
            if size.free_symbols == {symbol} and (line := size.as_poly(symbol)) and line.degree() == 1:
                slope, offset = (self._value(number, INT64) for number in line.all_coeffs())
                return self.node(
                    "Div", [self.node("Sub", [self._compute(size), offset], INT64), slope], INT64
                )
        raise Unsupported(f"it needs the size {symbol}, which no tensor's shape tells")


@lru_cache(1024)
def _text(term: sympy.Basic) -> str:
    return str(term)


def _dtype(term: Any) -> DType:
    if term.is_Relational or isinstance(term, sympy.logic.boolalg.BooleanFunction):
        return BOOL
    return INT64 if term.is_integer else FLOAT64


def relabel(text: str, names: Mapping[str, str]) -> str:
    """An expression's text, with the user's names in place of PyTorch's symbols."""
    return names.get(text) or re.sub(r"\b[a-z]+\d+\b", lambda found: names.get(found[0], found[0]), text)
