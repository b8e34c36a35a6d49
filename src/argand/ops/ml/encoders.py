"""Categories and maps, to and from tensors. A map is a dict, as in ORT."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from argand.ops.annotations import NodeInfo, T, Tensor
from argand.ops.domains import ml
from argand.ops.framework.prepared import prepared
from argand.ops.ml.scores import Label, class_labels, rows
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.specs import dtype_of


class _Lookup:
    """Maps keys to values, and all else to a default. NaN matches NaN, and the last of equal keys wins."""

    def __init__(self, keys: Array, values: Array, default: Any) -> None:
        if len(keys) != len(values):
            raise ValueError(f"there are {len(keys)} keys and {len(values)} values")
        self.textual = keys.dtype == dtypes.STRING
        order = np.argsort(keys, kind="stable")
        self.keys = {key: at for at, key in enumerate(keys[order])} if self.textual else keys[order]
        self.values = np.concatenate([values[order], np.array([default], values.dtype)])

    def __call__(self, x: Array) -> Array:
        if self.textual != (x.dtype == dtypes.STRING):
            raise ValueError(f"the keys are {'strings' if self.textual else 'numbers'}, and the input is not")
        if isinstance(self.keys, dict):
            places = np.array([self.keys.get(text, -1) for text in x.flat], np.int64)
        else:
            places = np.searchsorted(self.keys, x.ravel(), "right") - 1
            nearest = self.keys[places]
            places[(nearest != x.ravel()) & ~(np.isnan(nearest) & np.isnan(x.ravel()))] = -1
        return self.values[places].reshape(x.shape)


def _given(
    name: str,
    strings: Sequence[str],
    integers: Sequence[int],
    floats: Sequence[float] = (),
    tensor: Array | None = None,
) -> Array:
    """The one form in which a node gives a list."""
    forms = [(strings, dtypes.STRING), (integers, dtypes.INT64), (floats, dtypes.FLOAT32)]
    arrays = [np.array(items, dtype) for items, dtype in forms if items]
    arrays += [] if tensor is None else [tensor.ravel()]
    if len(arrays) != 1:
        raise ValueError(f"{name} should be given in one attribute, and are given in {len(arrays)}")
    return arrays[0]


@ml.op
def CategoryMapper(
    x: Tensor[np.int64 | str],
    *,
    node: NodeInfo,
    cats_int64s: Sequence[int],
    cats_strings: Sequence[str],
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Tensor[Label]:
    def prepare() -> _Lookup:
        numbers, names = np.array(cats_int64s, np.int64), np.array(cats_strings, dtypes.STRING)
        if x.dtype == dtypes.STRING:
            return _Lookup(names, numbers, default_int64)
        return _Lookup(numbers, names, default_string)

    return prepared(node, prepare)(x)


@ml.op
def LabelEncoder_1(
    x: Tensor[np.int64 | str],
    *,
    node: NodeInfo,
    classes_strings: Sequence[str],
    default_int64: int = -1,
    default_string: str = "_Unused",
) -> Tensor[Label]:
    return CategoryMapper(
        x,
        node=node,
        cats_int64s=range(len(classes_strings)),
        cats_strings=classes_strings,
        default_int64=default_int64,
        default_string=default_string,
    )


@ml.op(since=2)
def LabelEncoder(
    x: Tensor,
    *,
    node: NodeInfo,
    default_float: float = -0.0,
    default_int64: int = -1,
    default_string: str = "_Unused",
    default_tensor: Tensor | None = None,
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    keys_strings: Sequence[str] = (),
    keys_tensor: Tensor | None = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    values_strings: Sequence[str] = (),
    values_tensor: Tensor | None = None,
) -> Tensor:
    def prepare() -> _Lookup:
        keys = _given("the keys", keys_strings, keys_int64s, keys_floats, keys_tensor)
        values = _given("the values", values_strings, values_int64s, values_floats, values_tensor)
        default = {"O": default_string, "f": default_float}.get(values.dtype.kind, default_int64)
        return _Lookup(keys, values, default if default_tensor is None else default_tensor.item())

    return prepared(node, prepare)(x)


@ml.op
def OneHotEncoder(
    x: Tensor[str | np.int32 | np.int64 | np.float32 | np.float64],
    *,
    node: NodeInfo,
    cats_int64s: Sequence[int] = (),
    cats_strings: Sequence[str] = (),
    zeros: bool = True,
) -> Tensor[np.float32]:
    numbers = np.arange(len(cats_strings or cats_int64s))
    lookup = prepared(node, lambda: _Lookup(_given("the categories", cats_strings, cats_int64s), numbers, -1))
    places = lookup(x if x.dtype == dtypes.STRING else x.astype(np.int64))
    if not zeros and (places < 0).any():
        raise ValueError(f"{x[places < 0].tolist()[0]!r} is not a known category, and `zeros` is 0")
    return (places[..., None] == numbers).astype(np.float32)


@ml.op
def ZipMap(
    x: Tensor[np.float32], *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[str] = ()
) -> list[dict[Any, Any]]:
    labels, scores = class_labels(classlabels_int64s, classlabels_strings), rows(x)
    if scores.shape[1] != len(labels):
        raise ValueError(f"there are {len(labels)} labels for {scores.shape[1]} scores")
    order = np.argsort(labels, kind="stable")  # ORT's maps are sorted by key.
    keys = labels[order].tolist()
    return [dict(zip(keys, row)) for row in scores[:, order].tolist()]


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.ndarray | np.generic) else value


@ml.op
def DictVectorizer(
    x: dict[Any, Any],
    *,
    node: NodeInfo,
    int64_vocabulary: Sequence[int] = (),
    string_vocabulary: Sequence[str] = (),
) -> Tensor[T]:
    dtype = dtype_of(node.declared[0])
    if dtype is None:
        sample = next(iter(x.values()), 0.0)
        dtype = dtypes.FLOAT32 if type(sample) is float else dtypes.as_dtype(np.asarray(sample).dtype)
    absent = "" if dtype == dtypes.STRING else 0
    return np.array([[_plain(x.get(key, absent)) for key in string_vocabulary or int64_vocabulary]], dtype)


@ml.op
def CastMap(
    x: dict[int, Any],
    *,
    cast_to: Literal["TO_FLOAT", "TO_STRING", "TO_INT64"] = "TO_FLOAT",
    map_form: Literal["DENSE", "SPARSE"] = "DENSE",
    max_map: int = 1,
) -> Tensor[T]:
    if map_form == "SPARSE" and min(x, default=0) < 0:
        raise ValueError("the keys of a sparse map are positions, and one is negative")
    values = [_plain(x.get(key, 0.0)) for key in (sorted(x) if map_form == "DENSE" else range(max_map))]
    if cast_to == "TO_STRING":
        return np.array([[text if isinstance(text, str) else f"{text:f}" for text in values]], dtypes.STRING)
    if cast_to == "TO_INT64":
        return np.array(
            [[int(str(value).partition(".")[0] if isinstance(value, str) else value) for value in values]],
            np.int64,
        )
    return np.array([[float(value) for value in values]], np.float32)
