"""For each workload: the axes that may vary, and inputs of sizes other than its example's."""

from typing import Any

import torch
from torch.export import Dim

BATCH = {0: "batch"}
SIGNAL = {0: "batch", 1: "length"}
IMAGE = {0: "batch", 2: "height", 3: "width"}

# As `argand.export` takes them.
DYNAMIC_SHAPES: dict[str, dict[str, Any]] = {
    "complex_linear": {"pairs": BATCH},
    "complex_cnn": {"z": IMAGE},
    "irfft_roundtrip": {"x": SIGNAL},
    "lstm_policy": {"obs": BATCH, "state": {"h": BATCH, "c": BATCH}},
    "logmel": {"audio": SIGNAL},
    "stft_enhancer": {"audio": SIGNAL},
    "streaming_enhancer": {
        "chunk": BATCH,
        "state": {"gru": {1: "batch"}, "buffers": {"input": BATCH, "overlap": BATCH}},
    },
    "vocoder_head": {"mel": {0: "batch", 2: "frames"}},
    "fno2d": {"x": IMAGE},
    "afno": {"x": {0: "batch", 1: "height", 2: "width"}},
    "mri_unrolled": {"kspace": IMAGE, "sensitivities": IMAGE, "mask": {3: "width"}},
    "mvdr_beamformer": {"spec": {0: "batch", 3: "frames"}},
    "ofdm_receiver": {"samples": {0: "batch", 1: 1096 * Dim("count")}},
    "fft_longconv": {"x": {0: "batch", 1: Dim("length", max=8192)}},
}

_OTHER_SIZES = {
    "complex_linear": {"batch": 5},
    "complex_cnn": {"batch": 1, "height": 37, "width": 50},
    "irfft_roundtrip": {"batch": 3, "length": 750},
    "lstm_policy": {"batch": 4},
    "logmel": {"batch": 2, "length": 12_345},
    "stft_enhancer": {"batch": 2, "length": 9_001},
    "streaming_enhancer": {"batch": 3},
    "vocoder_head": {"batch": 2, "frames": 41},
    "fno2d": {"batch": 2, "height": 40, "width": 45},
    "afno": {"batch": 2, "height": 15, "width": 22},
    "mri_unrolled": {"batch": 2, "height": 48, "width": 35},
    "mvdr_beamformer": {"batch": 2, "frames": 77},
    "ofdm_receiver": {"batch": 3, "1096*count": 5 * 1096},
    "fft_longconv": {"batch": 2, "length": 1_000},
}


def resized(name: str, args: tuple, **changes: int) -> tuple:
    """A workload's example, cut or extended on each dynamic axis, so that it keeps its character."""

    def resize(value: Any, dims: dict) -> Any:
        if isinstance(value, dict):
            return {key: resize(entry, dims[key]) for key, entry in value.items()}
        for axis, dim in dims.items():
            size = (_OTHER_SIZES[name] | changes)[getattr(dim, "__name__", dim)]
            # Each further copy is scaled, so that no two items of a batch are equal.
            copies = [value * 0.7**turn for turn in range(-(-size // value.shape[axis]))]
            value = torch.cat(copies, axis).narrow(axis, 0, size).contiguous()
        return value

    return tuple(map(resize, args, DYNAMIC_SHAPES[name].values()))
