"""Matrix products and convolutions."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Form, emit
from argand.pytorch.rules.table import aten, complex_rule, rule


@complex_rule(aten.matmul, aten.mm, aten.bmm, aten.mv, aten.dot)
def matmul(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return emit("MatMul", a, b, like=out)


@complex_rule(aten.linear)
def linear(out: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = matmul(out, x, weight.t())
    return product if bias is None else product + bias


@complex_rule(aten.bilinear)
def bilinear(out: Tensor, a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = torch.einsum("...i,oij,...j->...o", a, weight, b)
    return product if bias is None else product + bias


@rule(aten.einsum)
def einsum(out: Tensor, equation: str, operands: Sequence[Tensor], **_: Any) -> Tensor:
    equation = _spelt_out(equation.replace(" ", ""), [x.ndim for x in operands])
    return emit("Einsum", *(x.to(out.dtype) for x in operands), like=out, equation=equation)


def _spelt_out(equation: str, ranks: Sequence[int]) -> str:
    """An equation with a result and no ellipsis. PyTorch lets ellipses differ in rank, and ONNX does not."""
    left, arrow, result = equation.partition("->")
    if not arrow:
        result = "..." + "".join(
            sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1)
        )
    terms = left.split(",")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(hidden)]
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden)]
    return f"{','.join(terms)}->{result.replace('...', spare)}"


@complex_rule(aten.addbmm)
def summed_products(out: Tensor, z: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    total = alpha * (a @ b).sum(0)
    return total + beta * z if beta else total


@rule(aten.conv1d, aten.conv2d, aten.conv3d)
def conv(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] | str = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> Tensor:
    return convolution(out, x, weight, bias, stride, padding, dilation, False, (0,), groups)


@rule(aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d)
def conv_transpose(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    output_padding: Sequence[int] = (0,),
    groups: int = 1,
    dilation: Sequence[int] = (1,),
) -> Tensor:
    return convolution(out, x, weight, bias, stride, padding, dilation, True, output_padding, groups)


@rule(aten.convolution)
def convolution(
    out: Tensor,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int] | str,
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Tensor:
    def per_axis(setting: Sequence[Any]) -> list[Any]:
        return list(setting) * ((weight.ndim - 2) // len(setting))

    if isinstance(padding, str):
        spans = [
            step * (size - 1) * (padding == "same")
            for step, size in zip(per_axis(dilation), weight.shape[2:])
        ]
        pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    else:
        pads = per_axis(padding) * 2
    batched = x.ndim == weight.ndim
    result = emit(
        "ConvTranspose" if transposed else "Conv",
        x if batched else x.unsqueeze(0),
        *([weight] if bias is None else [weight, bias]),
        like=out if batched else Form(out.dtype, (1, *out.shape)),
        strides=per_axis(stride),
        pads=pads,
        dilations=per_axis(dilation),
        output_padding=per_axis(output_padding) if transposed else None,
        group=groups,
    )
    return result if batched else result.squeeze(0)
