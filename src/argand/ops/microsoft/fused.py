"""Activations, products and convolutions that ORT's optimiser has joined into one node."""

from collections.abc import Sequence

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import microsoft
from argand.ops.formula import Data
from argand.ops.standard import activations, elementary, experimental
from argand.ops.standard.convolution import Conv
from argand.ops.standard.products import Gemm, product
from argand.ops.standard.window import AutoPad, Ints

_ACTIVATIONS = {
    operator.name: operator
    for operator in (
        activations.Celu,
        activations.Elu,
        activations.HardSigmoid,
        activations.HardSwish,
        activations.LeakyRelu,
        activations.Relu,
        activations.Selu,
        activations.Sigmoid,
        activations.Softplus,
        activations.Softsign,
        activations.ThresholdedRelu,
        elementary.Tanh,
        experimental.ParametricSoftplus,
        experimental.ScaledTanh,
    )
}


def _activated(x: Data, name: str, **parameters: float | None) -> Data:
    if not name:
        return x
    if name not in _ACTIVATIONS:
        raise ValueError(f"the activation is {name!r}, and should be one of {', '.join(_ACTIVATIONS)}")
    operator = _ACTIVATIONS[name]
    # As in ORT, the parameters that it does not take are passed over.
    taken = parameters.keys() & operator.kernels[0].attributes.keys()
    return operator(x, **{key: parameters[key] for key in taken if parameters[key] is not None})


@microsoft.formula
def Gelu(x: Tensor[Float]) -> Tensor[Float]:
    return activations.Gelu(x)


@microsoft.formula
def BiasGelu(x: Tensor[Float], bias: Tensor[Float]) -> Tensor[Float]:
    return activations.Gelu(x + bias)


@microsoft.formula
def FastGelu(x: Tensor[Float], bias: Tensor[Float] | None = None) -> Tensor[Float]:
    return activations.Gelu(x if bias is None else x + bias, approximate="tanh")


@microsoft.formula
def QuickGelu(x: Tensor[Float], *, alpha: float = 1.702) -> Tensor[Float]:
    return activations.Swish(x, alpha=alpha)


def _oriented(x: Data, transposed: bool, batch_second: bool) -> Data:
    """With `batch_second`, `x` is `[rows, *batch, columns]`."""
    x = xp.moveaxis(x, 0, -2) if batch_second else x
    return xp.moveaxis(x, -1, -2) if transposed and x.ndim > 1 else x


@microsoft.formula
def FusedMatMul(
    a: Tensor[Float],
    b: Tensor[Float],
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
    transBatchA: bool = False,
    transBatchB: bool = False,
) -> Tensor[Float]:
    y = product(_oriented(a, transA, transBatchA), _oriented(b, transB, transBatchB))
    return xp.cast(y if alpha == 1 else y * alpha, a.dtype)


TransposeMatMul = microsoft.formula(name="TransposeMatMul")(FusedMatMul.definitions[0])


@microsoft.formula
def FusedGemm(
    a: Tensor[Float],
    b: Tensor[Float],
    c: Tensor[Float] | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor[Float]:
    y = Gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(y, activation, alpha=activation_alpha, beta=activation_beta, gamma=activation_gamma)


@microsoft.formula
def FusedConv(
    x: Tensor[Float],
    w: Tensor[Float],
    bias: Tensor[Float] | None = None,
    residual: Tensor[Float] | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = None,
    group: int = 1,
    kernel_shape: Ints = None,
    pads: Ints = None,
    strides: Ints = None,
) -> Tensor[Float]:
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "pads": pads, "strides": strides}
    y = Conv(x, w, bias, group=group, kernel_shape=kernel_shape, **geometry)
    y = y if residual is None else y + residual
    if activation == "Clip":
        return activations.Clip(y, *(xp.constant(bound, y.dtype) for bound in activation_params))
    return _activated(y, activation, **dict(zip(("alpha", "beta"), activation_params)))


@microsoft.formula
def GemmFastGelu(x: Tensor[Float], w: Tensor[Float], bias: Tensor[Float] | None = None) -> Tensor[Float]:
    return xp.cast(FastGelu(product(x, w), None if bias is None else xp.widen(bias)), x.dtype)
