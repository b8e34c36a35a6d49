"""What happens at each of a module's calls to PyTorch while it is captured."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from argand.pytorch import places, statements
from argand.pytorch.assumptions import Assumptions, branches_on_data
from argand.pytorch.internals import free_unbacked_symbols, tree_leaves, tree_map_only
from argand.pytorch.keeping import Keeper
from argand.pytorch.loops import collected, sequences
from argand.pytorch.numbers import number_parameters
from argand.pytorch.progress import advance
from argand.pytorch.rules import (
    composites,
    factories,
    factors,
    filters,
    fourier,
    indexing,
    packed,
    quantised,
    recurrent,
    reductions,
    strides,
    windows,
)
from argand.pytorch.values import Origin, Values, mapped, really
from argand.pytorch.weights import assign_data
from argand.types.errors import Unsupported

# Functions that PyTorch cannot trace at a dynamic size, or not as one operator. A stand-in may return
# `NotImplemented`, to leave the call to PyTorch.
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
    F.pad: indexing.pad_by_sizes,
    **composites.STAND_INS,
    Tensor.__getitem__: partial(indexing.subscripted, operator.getitem),
    Tensor.__setitem__: partial(indexing.subscripted, operator.setitem),
    torch.as_strided: strides.of_memory,
    Tensor.as_strided: strides.of_memory,
    Tensor.data.__get__: Tensor.detach,  # type: ignore[attr-defined]
    torch._pack_padded_sequence: packed.pack,
    torch._pad_packed_sequence: packed.unpack,
    **factories.STAND_INS,
    **windows.STAND_INS,
}

# Stand-ins whose own calls are intercepted in turn, as if the module made them.
_SPELT_OUT: dict[Any, Callable[..., Any]] = quantised.STAND_INS | collected.STAND_INS
_SPELT_OUT[Tensor.data.__set__] = assign_data  # type: ignore[attr-defined]

_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    Tensor.__int__: int,
    Tensor.__index__: operator.index,
    Tensor.__float__: float,
    Tensor.__complex__: complex,
}
_TRUTHS = {Tensor.__bool__, Tensor.is_nonzero, torch.is_nonzero}
_COMPARISONS = {torch.equal, Tensor.equal, torch.allclose, Tensor.allclose, Tensor.__contains__}
_ARRAYS = {Tensor.numpy, Tensor.__array__}
_READERS = {Tensor.item, Tensor.tolist, *_CONVERSIONS, *_TRUTHS, *_COMPARISONS, *_ARRAYS}
"""The functions that give Python a tensor's values."""

_TAKE_SIZES = {"__getitem__", "__setitem__", "narrow", "select", "pad", "roll", "split", "topk", "unfold"}
_TAKE_SIZES |= {"view", "reshape", "expand", "repeat", "new_zeros", "new_ones", "new_empty", "interpolate"}
_MAKE_FROM_SIZES = {
    "zeros",
    "ones",
    "empty",
    "eye",
    "rand",
    "randn",
    "linspace",
    "hann_window",
    "hamming_window",
}
"""Functions to which an integer tensor with no axes is a number: past the first argument, or anywhere."""


class Interceptor(TorchFunctionMode):
    """Notes each call and its line, evaluates what is constant, and puts stand-ins in place."""

    def __init__(self, values: Values, assumptions: Assumptions, keeper: Keeper) -> None:
        super().__init__()
        self._values, self._assumptions, self._keeper = values, assumptions, keeper
        self._calls: Counter[places.Place | None] = Counter()
        self.differentiated: places.Place | None = None
        """The line that last called autograd."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # It traces this very method, in the body of a torch.cond.
            return function(*args, **kwargs)
        if function in _READERS:
            return self._read(function, args, kwargs)
        if function in _SPELT_OUT:
            with self:
                if (result := _SPELT_OUT[function](*args, **kwargs)) is not NotImplemented:
                    return result
        if getattr(function, "_qualified_op_name", None) == "torchaudio::_lfilter_core_loop":
            with self:
                return filters.torchaudio_loop(*args)
        if function in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            self.differentiated = places.current()
        if function is torch._assert and isinstance(args[0], Tensor):
            return None
        name = getattr(function, "__name__", "")
        if name in _TAKE_SIZES | _MAKE_FROM_SIZES:
            start, stop = int(name in _TAKE_SIZES), 2 if name == "__setitem__" else len(args)
            args = (*args[:start], *mapped(self._as_number, args[start:stop]), *args[stop:])
            kwargs = mapped(self._as_number, kwargs)
        elif numbers := number_parameters(function):
            args = tuple(mapped(self._as_number, x) if at in numbers else x for at, x in enumerate(args))
            kwargs = {key: mapped(self._as_number, x) if key in numbers else x for key, x in kwargs.items()}
        if name in ("cov", "corrcoef") and args and args[0].ndim == 2:  # Of one variable, it is a scalar.
            self._note_squeezed(args[0], 0)
        if name in ("squeeze", "squeeze_"):
            self._note_squeezed(*args, **kwargs)
        result = self._traced(function, args, kwargs)
        if not _has_counted(result) or _has_counted((args, kwargs)):
            return result
        if function is Tensor.__getitem__:
            items = args[1] if isinstance(args[1], tuple) else (args[1],)
            key = tuple(index for item in items for index in self._as_indices(item))
            if list(map(id, key)) != list(map(id, items)):
                return self._traced(function, (args[0], key), {})
        return tree_map_only(Tensor, self._evaluated, result)

    def _as_indices(self, item: Any) -> tuple[Any, ...]:
        """A constant mask as the places that it picks, so that their number is known."""
        is_mask = isinstance(item, Tensor) and item.dtype == torch.bool and item.ndim
        if not is_mask or self._values.of(item).origin is not Origin.CONSTANTS:
            return (item,)
        return tuple(map(self._evaluated, self._traced(torch.nonzero, (item,), {"as_tuple": True})))

    def _evaluated(self, x: Tensor) -> Tensor:
        """A selection from constants has a size that is known, though PyTorch takes it to depend on data."""
        origin, example = self._values.of(x)
        if origin is not Origin.CONSTANTS:
            return x
        self._values.evaluated = True
        return self._traced(Tensor.clone, (really(example.clone),), {})

    def _traced(self, function: Any, args: Any, kwargs: Any) -> Any:
        if frame := places.users_frame():
            self._keeper.watch(frame)
        advance(place := places.of_frame(frame))
        self._calls[place] += 1
        if self._calls[place] % sequences.LONG == 0:
            sequences.redirect_long_loops()
        with (
            torch.fx.traceback.preserve_node_meta(),
            torch.fx.traceback.annotate({places.ANNOTATION: place}),
            self._assumptions.asked_by(module=False, place=place),
        ):
            result = _STAND_INS[function](*args, **kwargs) if function in _STAND_INS else NotImplemented
            if result is NotImplemented:
                result = function(*args, **kwargs)
        self._values.note(function, args, kwargs, result)
        self._assumptions.require_free()
        return result

    def _read(self, function: Any, args: Any, kwargs: Any) -> Any:
        """A constant is evaluated. Any other value is a symbol, on which an assertion can only be dropped."""
        origin, example = self._values.result(function, args, kwargs)
        if origin is Origin.CONSTANTS:
            self._values.evaluated = True
            return example
        if function in _TRUTHS | _COMPARISONS:
            if statements.is_asserting():
                return statements.passing_truth() if example is None else example
            if origin is Origin.DATA or function in _COMPARISONS:
                raise branches_on_data()
            return bool(self._item(args[0]))
        if function in _ARRAYS:
            raise Unsupported(
                "the module gives NumPy a tensor that depends on its input."
                f"{places.quoted(places.current())}\n"
                "Write that part in PyTorch, or define it as an operator of your own with argand.Domain"
            )
        if function is Tensor.tolist:
            return self._listed(args[0])
        return _CONVERSIONS.get(function, lambda number: number)(self._item(args[0]))

    def _item(self, x: Tensor) -> Any:
        # PyTorch cannot read a view whose place in memory is symbolic.
        return self._traced(Tensor.item, (self._traced(Tensor.clone, (x,), {}),), {})

    def _listed(self, x: Tensor) -> Any:
        if not x.ndim:
            return self._item(x)
        return [self._listed(self._traced(torch.select, (x, 0, at), {})) for at in range(x.shape[0])]

    def _as_number(self, value: Any) -> Any:
        is_number = isinstance(value, Tensor) and not value.ndim and value.dtype in (torch.int64, torch.int32)
        return self._read(Tensor.item, (value,), {}) if is_number else value

    def _note_squeezed(self, input: Tensor, dim: Any = None) -> None:
        axes = range(input.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
        for size in (input.shape[axis] for axis in axes if input.ndim):
            if isinstance(size, torch.SymInt):
                self._assumptions.note_rank(size)


def _has_counted(tree: Any) -> bool:
    """Whether any of these tensors has a size that comes of counting values."""
    return any(free_unbacked_symbols(x.shape) for x in tree_leaves(tree) if isinstance(x, Tensor))
