"""The 8-bit products that ORT's quantisers and optimiser write."""

from collections.abc import Sequence

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard.helpers import scalar
from argand.ops.standard.products import broadcast_onto
from argand.ops.standard.quantization import DynamicQuantizeLinear, Quantized, dequantized, quantized
from argand.ops.standard.quantized_products import Left, MatMulInteger, Right, product_scale, product_steps
from argand.ops.standard.recurrent import LSTM, Direction


@microsoft.formula
def MatMulIntegerToFloat(
    a: Tensor[Left],
    b: Tensor[Right],
    a_scale: Tensor[Float],
    b_scale: Tensor[Float],
    a_zero_point: Tensor[Left] | None = None,
    b_zero_point: Tensor[Right] | None = None,
    bias: Tensor[Float] | None = None,
) -> Tensor[Float]:
    # The optimiser takes the scales from a Mul, so they may come in either order, and broadcast as there.
    y = product_steps(a, a_zero_point, b, b_zero_point) * (xp.widen(a_scale) * xp.widen(b_scale))
    return xp.cast(y if bias is None else y + xp.widen(bias), a_scale.dtype)


@microsoft.formula
def DynamicQuantizeMatMul(
    a: Tensor[np.float32],
    b: Tensor[Right],
    b_scale: Tensor[np.float32],
    b_zero_point: Tensor[Right] | None = None,
    bias: Tensor[np.float32] | None = None,
) -> Tensor[np.float32]:
    steps, scale, zero_point = DynamicQuantizeLinear(a)
    return MatMulIntegerToFloat(steps, b, scale, b_scale, zero_point, b_zero_point, bias)


@microsoft.formula
def QGemm(
    a: Tensor[Left],
    a_scale: Tensor[np.float32],
    a_zero_point: Tensor[Left],
    b: Tensor[Right],
    b_scale: Tensor[np.float32],
    b_zero_point: Tensor[Right],
    c: Tensor[np.int32] | None = None,
    y_scale: Tensor[np.float32] | None = None,
    y_zero_point: Tensor[Quantized] | None = None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor[Quantized]:
    """Without a zero point for it, the result is float32."""
    a, b = xp.transpose(a, [1, 0] if transA else [0, 1]), xp.transpose(b, [1, 0] if transB else [0, 1])
    sums = MatMulInteger(a, b, a_zero_point, b_zero_point)
    steps = xp.cast(sums if c is None else sums + broadcast_onto(c, sums.shape, "C"), np.float32)
    scale = product_scale(a, alpha * a_scale, b, b_scale)
    y = steps * (scale if y_scale is None else scale / scalar(y_scale, "y_scale"))
    if y_scale is None or y_zero_point is None:
        return y
    return quantized(y, scalar(y_zero_point, "y_zero_point"), y_zero_point.dtype)


def _recurrent_weights(weights: Data, scale: Data, zero_point: Data) -> Data:
    scale, zero_point = (xp.reshape(part, [weights.shape[0], 1, -1]) for part in (scale, zero_point))
    return xp.moveaxis(dequantized(weights, scale, zero_point), 1, 2)


@microsoft.formula
def DynamicQuantizeLSTM(
    x: Tensor[np.float32],
    w: Tensor[Right],
    r: Tensor[Right],
    bias: Tensor[np.float32] | None,
    sequence_lens: Tensor[np.int32] | None,
    initial_h: Tensor[np.float32] | None,
    initial_c: Tensor[np.float32] | None,
    peepholes: Tensor[np.float32] | None,
    w_scale: Tensor[np.float32],
    w_zero_point: Tensor[Right],
    r_scale: Tensor[np.float32],
    r_zero_point: Tensor[Right],
    *,
    activation_alpha: Sequence[float] | None = None,
    activation_beta: Sequence[float] | None = None,
    activations: Sequence[str] | None = None,
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int | None = None,
    input_forget: bool = False,
) -> tuple[Tensor[np.float32], Tensor[np.float32], Tensor[np.float32]]:
    """Only the weights are quantised here. ORT rounds the activations too."""
    w, r = _recurrent_weights(w, w_scale, w_zero_point), _recurrent_weights(r, r_scale, r_zero_point)
    return LSTM(
        *(x, w, r, bias, sequence_lens, initial_h, initial_c, peepholes),
        activation_alpha=activation_alpha,
        activation_beta=activation_beta,
        activations=activations,
        clip=clip,
        direction=direction,
        hidden_size=hidden_size,
        input_forget=input_forget,
    )
