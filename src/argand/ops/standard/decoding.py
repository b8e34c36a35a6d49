"""Operators that decode bytes, each with the help of an optional package."""

import importlib
import io
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Literal

import numpy as np

from argand.ops.annotations import Float, Tensor
from argand.ops.domains import standard

_IMAGE_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


def _optional(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)  # noqa: TID251
    except ImportError:
        raise NotImplementedError(
            f"it needs the module {module}. Install that with `pip install 'argand[{extra}]'`"
        ) from None


@standard.op(since=20)
def ImageDecoder(
    encoded: Tensor[np.uint8], *, pixel_format: Literal["RGB", "BGR", "Grayscale"] = "RGB"
) -> Tensor[np.uint8]:
    """As ONNX asks, what cannot be decoded gives an empty image."""
    pillow = _optional("PIL.Image", "image")
    grey = pixel_format == "Grayscale"
    try:
        with pillow.open(io.BytesIO(encoded.tobytes()), formats=_IMAGE_FORMATS) as image:
            pixels = np.atleast_3d(np.asarray(image.convert("L" if grey else "RGB")))
    except (OSError, SyntaxError, ValueError):
        return np.empty((0, 0, 1 if grey else 3), np.uint8)
    return pixels[..., ::-1] if pixel_format == "BGR" else pixels


def _leading(blocks: Tensor, dtype: str) -> Tensor:
    """The scale that each block begins with, as a column."""
    return blocks[:, : np.dtype(dtype).itemsize].copy().view(dtype).astype(np.float32)


def _fields(blocks: Tensor, bits: int) -> Tensor:
    """The bytes after a float16 scale, cut into fields, lowest first."""
    fields = (blocks[:, 2:, None] >> np.arange(0, 8, bits, dtype=np.uint8)) & ((1 << bits) - 1)
    return fields.reshape(len(blocks), -1).astype(np.float32)


# The formats that the gguf package cannot decode: elements in a block, its bytes, and the decoder.
_PLAIN_FORMATS: dict[str, tuple[int, int, Callable[[Tensor], Tensor]]] = {
    "gguf:q8_1": (32, 36, lambda blocks: _leading(blocks, "<f2") * blocks[:, 4:].view(np.int8)),
    "gguf:q8_k": (256, 292, lambda blocks: _leading(blocks, "<f4") * blocks[:, 4:260].view(np.int8)),
    "gguf:q1_0": (128, 18, lambda blocks: _leading(blocks, "<f2") * (2 * _fields(blocks, 1) - 1)),
    "gguf:q2_0": (64, 18, lambda blocks: _leading(blocks, "<f2") * (_fields(blocks, 2) - 1)),
}


def _packed_format(name: str) -> tuple[int, int, Callable[[Tensor], Tensor]]:
    if name in _PLAIN_FORMATS:
        return _PLAIN_FORMATS[name]
    gguf = _optional("gguf", "gguf")
    kinds = {f"gguf:{kind.name.lower()}": kind for kind in gguf.GGMLQuantizationType}
    if name not in kinds or gguf.GGML_QUANT_SIZES[kinds[name]][0] == 1:
        raise ValueError(f"{name!r} is not a packed format, such as 'gguf:q4_0'")
    elements, size = gguf.GGML_QUANT_SIZES[kinds[name]]
    return elements, size, lambda blocks: gguf.dequantize(blocks, kinds[name])


@standard.op(since=29)
def DequantizePacked(
    x: Tensor[np.uint8],
    *,
    format: str,
    shape: Sequence[int],
    output_dtype: type[Float] = np.float32,  # type: ignore[assignment]
) -> Tensor[Float]:
    elements, size, decode = _packed_format(format)
    if not shape or min(shape) < 0 or shape[-1] % elements:
        raise ValueError(f"the shape is {list(shape)}, and should end in a multiple of {elements}")
    count = math.prod(shape) // elements
    if x.shape != (count * size,):
        raise ValueError(f"the shape {list(shape)} needs a vector of {count * size} bytes in {format}")
    values = decode(np.ascontiguousarray(x).reshape(count, size)) if count else np.empty(0)
    return values.reshape(shape).astype(output_dtype, copy=False)
