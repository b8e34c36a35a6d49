"""Which of a release's quirks a node would meet. `check` reports them, and `portable` avoids them."""

from __future__ import annotations

from collections.abc import Iterator

from argand.deploy.inference import Typed
from argand.deploy.releases import Release
from argand.types import dtypes
from argand.types.specs import dtype_of, shape_of


def is_power_of_two(length: int) -> bool:
    return length & (length - 1) == 0


def quirks_of(typed: Typed, release: Release) -> dict[str, str]:
    """By its name in the release's table, what each means for this node."""
    node = typed.node
    if node.domain or not node.inputs or not node.inputs[0]:
        return {}
    found = _fourier(typed) if node.op_type in ("DFT", "STFT") else _others(typed)
    return {name: f"{release} {cause}" for name, cause in found if name in release.quirks}


def _others(typed: Typed) -> Iterator[tuple[str, str]]:
    node = typed.node
    match node.op_type, node.attributes:
        case "Pad", {"mode": "wrap"}:
            yield "pad_wrap", "has no mode 'wrap'"
        case "Pad", _ if has_negative_axes(typed) and typed.constants[1] is not None:
            yield "pad_negative_axes", "crashes as it infers the shape of a Pad with a negative axis"
        case "Resize", {"coordinate_transformation_mode": "half_pixel_symmetric"}:
            yield "resize_symmetric", "has no mode 'half_pixel_symmetric'"
        case "Softmax" | "LogSoftmax", _ if (
            node.version >= 18 and dtype_of(typed.inputs[0]) == dtypes.FLOAT16
        ):
            yield "softmax_float16", "expands it wrongly for float16 at this opset"
        case "MeanVarianceNormalization", {"axes": tuple(axes)} if axes not in ((0, 2, 3), (0, 1, 2, 3)):
            yield "normalisation_axes", "normalises only over the axes [0, 2, 3] or [0, 1, 2, 3]"
        case "RNN" | "GRU" | "LSTM", {"layout": 1}:
            yield "batch_first", "has no recurrent layers with layout=1"


def has_negative_axes(pad: Typed) -> bool:
    return len(pad.constants) > 3 and (axes := pad.constants[3]) is not None and bool((axes < 0).any())


def _fourier(typed: Typed) -> Iterator[tuple[str, str]]:
    node, shape = typed.node, shape_of(typed.inputs[0]) or ()
    if node.op_type == "DFT" and node.attributes.get("inverse") and node.attributes.get("onesided"):
        yield "dft_onesided_inverse", "has no right one-sided inverse DFT"
    if node.op_type == "STFT" and len(shape) == 3 and shape[-1] == 2:
        yield "stft_complex", "gets the STFT of a complex signal wrong"
    length = transform_length(typed)
    if length is not None and not is_power_of_two(length):
        yield "dft_quadratic", f"takes quadratic time for a length that is no power of two, such as {length}"
        if not dtypes.same(dtype_of(typed.inputs[0]), dtypes.FLOAT64):
            yield (
                "dft_odd_length",
                f"is off by about 1e-4 for a length that is no power of two, such as {length}",
            )


def transform_length(typed: Typed) -> int | None:
    """The number of points of a DFT or an STFT, if it is fixed."""
    node = typed.node
    given = {at: (spec, typed.constants[at]) for at, spec in enumerate(typed.inputs) if node.inputs[at]}

    def number(position: int) -> int | None:
        array = given[position][1]
        return int(array.item()) if array is not None and array.size == 1 else None

    def size(position: int, axis: object) -> int | None:
        shape = shape_of(given[position][0]) if position in given else None
        found = shape[axis] if shape and isinstance(axis, int) and -len(shape) <= axis < len(shape) else None
        return found if isinstance(found, int) else None

    if node.op_type == "STFT":
        return number(3) if 3 in given else size(2, 0) if 2 in given else size(0, 1)
    if 1 in given:
        return number(1)
    axis = number(2) if 2 in given else node.attributes.get("axis", 1 if node.version < 20 else -2)
    points = size(0, axis)
    is_halved = node.attributes.get("inverse") and node.attributes.get("onesided")
    return 2 * (points - 1) if points and is_halved else points
