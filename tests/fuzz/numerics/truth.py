"""What a tensor should hold: its value in float64, and for each element, how far from it a result may lie."""

import contextlib
import functools
from dataclasses import dataclass

import numpy as np
from onnx import helper

from tests.fuzz.draft import BOOL, F32, F64, FLOATS, Unfit, runner

LONG_SUM = 1e-5
"""The promise for a sum of any length, as a share of the sum of its terms' magnitudes."""


@dataclass
class Truth:
    value: np.ndarray
    """Floats of every width are held as float64."""
    error: np.ndarray | float = 0.0
    """Infinite where nothing can be said, as at a pole. An integer has one only after rounding a float."""
    forgiven: "Truth | None" = None
    """A wider truth, which holds if the tensor goes on into a bias or a normalisation."""

    @functools.cached_property
    def is_exact(self):
        return not np.any(self.error)

    @property
    def ceiling(self):
        return np.abs(self.value) + self.error

    def moved(self, sign):
        """The least or the greatest that it may be."""
        if self.is_exact:
            return self.value
        edge = self.value + sign * self.error
        if self.value.dtype != F64:
            span = np.iinfo(np.uint8 if self.value.dtype == BOOL else self.value.dtype)
            edge = np.clip(edge, span.min, span.max)
        return np.asarray(edge).astype(self.value.dtype)

    def strays(self, actual):
        """Which elements of a result lie outside. Rounding keeps order, so the edges are rounded too."""
        with np.errstate(all="ignore"):
            low, high = (self.moved(sign).astype(actual.dtype) for sign in (-1, 1))
            outside = np.asarray(~((low <= actual) & (actual <= high)))
            if outside.any() and actual.dtype in FLOATS:
                outside &= ~(np.isnan(self.value) & np.isnan(actual)) & np.isfinite(self.error)
        return outside


def exactly(array):
    return Truth(array.astype(F64) if array.dtype in FLOATS else array)


def distance(a, b):
    """Zero between two NaNs or like infinities, and infinite between those and anything else."""
    gap = np.abs(a.astype(F64, copy=False) - b)
    if np.isfinite(gap).all():
        return gap
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(gap, nan=np.inf, posinf=np.inf))


class Formula:
    """A node of a draft, as a function in float64."""

    def __init__(self, draft, node, dtypes):
        self.draft, self.node, self.op, self.dtypes = draft, node, node.op_type, dtypes
        self.attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        self.is_double = dtypes[0] == F64
        # Halves are computed in float32. In float64 the reference rounds too, so the unit is wider.
        self.unit = 2.0**-47 if self.is_double else 2.0**-23
        self.tiny = 1e-300 if self.is_double else 2 * float(np.finfo(F32).tiny)
        self.long_sum = LONG_SUM
        self.runners = {}

    def share(self, terms):
        """The error of a sum in any order, as a share of its terms' magnitudes."""
        worst = (terms + 4) * self.unit / 2
        return worst if self.is_double else min(worst, self.long_sum)

    def __call__(self, arrays, op=None, **changes):
        """Its results for these arrays, or those of a like node. An attribute of `None` is left out."""
        key = (op, str(changes), *(x is not None and x.dtype for x in arrays))
        if key not in self.runners:
            self.runners[key] = self._runner(arrays, op, changes)
        return [exactly(np.asarray(y)).value for y in self.runners[key]([x for x in arrays if x is not None])]

    def _runner(self, arrays, op, changes):
        names = ["" if x is None else f"x{place}" for place, x in enumerate(arrays)]
        attributes = self.attributes | changes
        node = helper.make_node(op or self.op, names, self.node.output, domain=self.node.domain, **attributes)
        given = {name: x.dtype for name, x in zip(names, arrays) if name}
        narrowed = {name: F32 if dtype == F64 else dtype for name, dtype in given.items()}
        # Some operators take only float32 for their scales, and those that quantise, for their data too.
        for dtypes in (given, narrowed | {"x0": given["x0"]}):
            with contextlib.suppress(Unfit):
                return self._runner_for(node, dtypes)
        return self._runner_for(node, narrowed)

    def _runner_for(self, node, dtypes):
        run = runner(self.draft.model([node], typed(dtypes), node.output))
        return lambda arrays: run([np.asarray(x, dtype) for x, dtype in zip(arrays, dtypes.values())])


def typed(dtypes):
    """Inputs of any shape, given the dtype of each name."""
    codes = map(helper.np_dtype_to_tensor_dtype, dtypes.values())
    return [helper.make_tensor_value_info(name, code, None) for name, code in zip(dtypes, codes)]
