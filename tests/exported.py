"""The PyTorch workloads as files, each exported once in a test run, whichever worker asks first."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

# Listed here so that collecting tests need not import PyTorch. A test holds the list to the real one.
NAMES = (
    *("complex_linear", "complex_cnn", "irfft_roundtrip", "lstm_policy", "logmel", "stft_enhancer"),
    *("streaming_enhancer", "vocoder_head", "fno2d", "afno", "mri_unrolled", "mvdr_beamformer"),
    *("ofdm_receiver", "fft_longconv"),
)
TOLERANCE = 3e-4


@dataclass(frozen=True)
class Exported:
    """Feeds and outputs are as the file has them: flat, in its order, with complex values paired."""

    path: Path
    """Shared by all tests, so not to be written to."""
    feeds: dict[str, np.ndarray]
    """For a dynamic file, they differ from the example on every dynamic axis."""
    expected: list[np.ndarray]


def exported_workload(folder, name, dynamic=False):
    stem = f"{name}{'_dynamic' * dynamic}"
    path, feeds, expected = (folder / f"{stem}.{end}" for end in ("onnx", "feeds.npz", "expected.npz"))
    folder.mkdir(exist_ok=True)
    with FileLock(folder / f"{stem}.lock"):
        if not expected.exists():
            _export(name, dynamic, path, feeds, expected)
    with np.load(feeds) as given, np.load(expected) as wanted:
        return Exported(path, dict(given), list(wanted.values()))


def _export(name, dynamic, path, feeds, expected):
    import torch

    import argand
    from benchmarks.eager import feeds_of, flat
    from benchmarks.workloads import DYNAMIC_SHAPES, WORKLOADS, other_sized

    module, args = WORKLOADS[name]()
    argand.export(module, args, path, DYNAMIC_SHAPES[name] if dynamic else None)
    args = other_sized(name) if dynamic else args
    np.savez(feeds, **feeds_of(path, args))
    with torch.no_grad():
        np.savez(expected, *flat(module(*args)))
