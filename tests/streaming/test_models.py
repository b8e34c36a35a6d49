"""PyTorch's models, unedited, are held to PyTorch on the whole signal."""

import warnings

import numpy as np
import pytest
import torch

import argand
from benchmarks.models import MODELS
from benchmarks.published import PUBLISHED
from tests.pushing import cuts, on_numpy, pushed, stepped
from tests.streaming.modules import Denoiser, LogMel, Vocoder
from tests.streaming.zoo import LAYERS
from tests.support import assert_close, ort_session

pytestmark = pytest.mark.slow

OPEN = torch.export.Dim.DYNAMIC


def vocos_decoder():
    whole = PUBLISHED["vocos"].module()
    return torch.nn.Sequential(whole.backbone, whole.head)


# Each with the sizes before time, a block, the latency, and lengths of which the first is below that.
NAMED = {
    "denoiser": (Denoiser, (1,), 160, 479, (200, 3001)),
    "vocoder": (Vocoder, (1, 20), 2, 6, (1, 40)),
    "log-mel": (LogMel, (1,), 441, 898, (700, 6001)),
    "nam_wavenet": (lambda: PUBLISHED["nam_wavenet"].module(), (1,), 480, 0, (1, 1500)),
    "vocos": (vocos_decoder, (1, 40), 1, 11, (3, 30)),
    "biquad": (lambda: PUBLISHED["torchaudio_biquad"].module(), (1,), 160, 0, (2, 400)),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_model_streams_with_and_without_a_block(name, tmp_path):
    make, sizes, block, latency, lengths = NAMED[name]
    torch.manual_seed(0)
    module, axis, rng = make().eval(), len(sizes), np.random.default_rng(0)
    argand.export(module, (torch.randn(*sizes, lengths[1]),), offline := tmp_path / "m.onnx", ({axis: OPEN},))
    source = on_numpy(offline).get_inputs()[0].name
    free, fixed = (
        argand.streamable(offline, tmp_path / f"{n}.onnx", {source: axis}, n) for n in (None, block)
    )
    assert free.latency == latency
    streams, ort = (
        (on_numpy(free.path).stream(), argand.InferenceSession(fixed.path).stream()),
        ort_session(fixed.path.read_bytes()),
    )
    assert all(
        isinstance(size, int) for port in (*ort.get_inputs(), *ort.get_outputs()) for size in port.shape
    )
    for length in lengths:
        signal = torch.randn(*sizes, length) / 10
        feeds, places = {source: signal.numpy()}, cuts(rng, length, (0, 1, 7, block, 3 * block + 1))
        for results in (*(pushed(stream, feeds, places) for stream in streams), stepped(ort, feeds)):
            assert_close(results["output"], module(signal).detach().numpy())


def by_argand(module, x, path):
    argand.export(module, (x,), path, ({0: OPEN, 2: OPEN},))


def by_torchscript(module, x, path):
    torch.onnx.export(module, (x,), path, input_names=["x"], dynamic_axes={"x": [0, 2]}, dynamo=False)


# TorchScript cannot export the first two for any length, and fixes the length of the third.
_NOT_BY_TORCHSCRIPT = ("unfolded attention", "fold", "multi-head attention")
_BY_ARGAND = (*_NOT_BY_TORCHSCRIPT, "rotary attention", "table of positions", "codec", "written in place")


@pytest.mark.parametrize(
    ("name", "export"),
    [(name, by_torchscript) for name in LAYERS if name not in _NOT_BY_TORCHSCRIPT]
    + [(name, by_argand) for name in _BY_ARGAND],
)
def test_a_layer_streams_with_the_least_latency(name, export, tmp_path):
    torch.manual_seed(0)
    module, latency = LAYERS[name]()
    with warnings.catch_warnings(action="ignore"):
        export(module.eval(), torch.randn(2, 4, 24), offline := tmp_path / "m.onnx")
    source = on_numpy(offline).get_inputs()[0].name
    stream = on_numpy(argand.streamable(offline, tmp_path / "live.onnx", {source: 2}).path).stream()
    assert stream.latency == latency
    for batch, length in (1, 8), (3, 37):
        x = torch.randn(batch, 4, length)
        (result,) = pushed(stream, {source: x.numpy()}, cuts(np.random.default_rng(0), length)).values()
        assert_close(result, module(x).detach().numpy())


def test_a_floor_below_the_loudest_decibel_needs_the_whole_clip(tmp_path):
    mfcc = PUBLISHED["torchaudio_resample_mfcc"]
    argand.export(mfcc.module(), mfcc.arguments(), offline := tmp_path / "m.onnx", ({1: OPEN},))
    with pytest.raises(argand.Unsupported, match=r"\(ReduceMax\) cannot stream .* sums up the whole signal"):
        argand.streamable(offline, tmp_path / "live.onnx", {"input": 1})


def test_piper_speaks_piece_by_piece(model_path, tmp_path):
    feeds = MODELS["piper"].feeds(20)
    report = argand.streamable(
        model_path("piper"), tmp_path / "live.onnx", {"/Add_output_0": 2}, 16, verify=False
    )
    stream = on_numpy(report.path).stream()
    pieces = [stream.push(**feeds), stream.push(), stream.flush()]
    assert 0 < pieces[0].size <= pieces[1].size == 16 * 256
    assert_close(np.concatenate(pieces, -1), ort_session(model_path("piper")).run(None, feeds)[0], 1e-4)
    inner = ort_session(report.path.read_bytes())
    assert {"input", "stream.inner.0"} < {x.name for x in inner.get_inputs()}
