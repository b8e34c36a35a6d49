"""The mel filter bank. The window functions need no module: ONNX defines them by function bodies."""

import numpy as np

from argand.ops.annotations import Real, Tensor
from argand.ops.domains import standard
from argand.ops.standard.signal import Size


@standard.op(since=17)
def MelWeightMatrix(
    num_mel_bins: Size,
    dft_length: Size,
    sample_rate: Size,
    lower_edge_hertz: Tensor[np.floating],
    upper_edge_hertz: Tensor[np.floating],
    *,
    output_datatype: type[Real] = np.float32,  # type: ignore[assignment]
) -> Tensor[Real]:
    bands, length, rate = num_mel_bins.item(), dft_length.item(), sample_rate.item()
    hertz = np.array([float(lower_edge_hertz.item()), float(upper_edge_hertz.item())])
    if bands < 0 or length < 1 or rate < 1:
        raise ValueError("dft_length and sample_rate must be positive, and num_mel_bins not negative")
    bins = np.arange(length // 2 + 1)[:, None]
    if not 0 <= hertz[0] <= hertz[1] or (length + 1) * hertz[1] / rate >= bins.size:
        raise ValueError(f"the edges, {hertz.tolist()}, must rise and lie between 0 and half the sample rate")
    # As ONNX has it, the corners stop one step short of the upper edge, and are rounded down to whole bins.
    low, high = np.log1p(hertz / 700)
    corners = (length + 1) * 700 * np.expm1(np.linspace(low, high, bands + 2, endpoint=False)) // rate
    start, peak, end = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(
        bins < peak, (bins - start) / np.maximum(peak - start, 1), (end - bins) / np.maximum(end - peak, 1)
    )
    return np.where(bins == peak, 1, np.maximum(slopes, 0)).astype(output_datatype)
