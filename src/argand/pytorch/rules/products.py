"""Matrix products and convolutions."""

from __future__ import annotations

import string
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from argand.pytorch.nodes import Form, emit
from argand.pytorch.rules.indexing import pad
from argand.pytorch.rules.table import aten, complex_rule, is_double, rule
from argand.pytorch.rules.windows import convolve, convolve_transposed, per_axis
from argand.pytorch.sizes import fixed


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
    out: Form | Tensor,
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
    if x.ndim < weight.ndim:
        settings = stride, padding, dilation, transposed, output_padding, groups
        return convolution(Form(out.dtype, (1, *out.shape)), x[None], weight, bias, *settings).squeeze(0)
    rank = weight.ndim - 2
    layout = per_axis(rank, weight.shape[2:], stride, 0 if isinstance(padding, str) else padding, dilation)
    if padding == "same":
        layout = [window._replace(padding=(window.span - 1) // 2) for window in layout]
    ends = [window.span // 2 if padding == "same" else window.padding for window in layout]
    if is_double(x):
        y = (convolve_transposed if transposed else convolve)(x, weight, layout, out.shape[2:], groups)
        return y if bias is None else y + bias.reshape(-1, *[1] * rank)
    pads = [window.padding for window in layout] + ends
    if not transposed and None in map(fixed, pads):
        lengths = [size + before + after for size, before, after in zip(x.shape[2:], pads, ends)]
        padded = Form(x.dtype, (*x.shape[:2], *lengths))
        x, pads = emit("Pad", x, [0, 0, *pads[:rank], 0, 0, *ends], like=padded), [0] * len(pads)
    return emit(
        "ConvTranspose" if transposed else "Conv",
        x,
        *([weight] if bias is None else [weight, bias]),
        like=out,
        strides=[window.step for window in layout],
        pads=pads,
        dilations=[window.dilation for window in layout],
        output_padding=list(output_padding) * (rank // len(output_padding)) if transposed else None,
        group=groups,
    )


@rule(aten.convolution_backward)
def convolution_adjoint(outs: Any, y: Tensor, x: Tensor, weight: Tensor, _: Any, *settings: Any) -> Any:
    """The derivative by the input. The last setting tells which of the three derivatives are wanted."""
    stride, padding, dilation, transposed, _, groups, wanted = settings
    if any(wanted[1:]):
        return NotImplemented
    layout = per_axis(weight.ndim - 2, weight.shape[2:], stride, padding, dilation)
    if transposed:
        whole = torch.convolution(y, weight, None, stride, padding, dilation, False, [0], groups)
        starts = [0] * len(layout)
    else:
        whole = torch.convolution(y, weight, None, stride, [0], dilation, True, [0], groups)
        starts = [window.padding for window in layout]
    axes = list(zip(starts, x.shape[2:], whole.shape[2:]))[::-1]
    return pad(x, whole, [n for start, size, made in axes for n in (-start, size + start - made)]), None, None
