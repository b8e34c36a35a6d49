"""Real stateful models, streamed with no configuration."""

import pickle

import numpy as np
import pytest
import soundfile

import argand
from tests.session.models import on_ort
from tests.support import assert_close


def map_leaves(function, tree):
    return (
        {key: map_leaves(function, entry) for key, entry in tree.items()}
        if isinstance(tree, dict)
        else function(tree)
    )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ["lstm_policy", "streaming_enhancer"])
def test_a_thousand_steps_match_pytorch(name, dynamic, workload):
    import torch

    from benchmarks.workloads import WORKLOADS, other_sized

    module, example = WORKLOADS[name]()
    first, state = other_sized(name) if dynamic else example
    state = map_leaves(torch.zeros_like, state)
    stream = argand.InferenceSession(workload(name, dynamic).path).stream()
    for x in first.std() * torch.randn(1000, *first.shape, generator=torch.Generator().manual_seed(0)):
        with torch.no_grad():
            expected, state = module(x, state)
        assert_close(stream(x.numpy()), expected.numpy(), 1e-4)


def test_gtcrn_enhances_its_recording(model_path, outside_models):
    noisy, _ = soundfile.read(outside_models / "gtcrn_mix.wav", dtype="float32")
    expected, _ = soundfile.read(outside_models / "gtcrn_enhanced.wav", dtype="float32")
    stream = argand.InferenceSession(model_path("gtcrn")).stream()
    assert stream.pairs == {f"{part}_cache": f"{part}_cache_out" for part in ("conv", "tra", "inter")}
    size, hop = 512, 256
    window = np.sqrt(np.hanning(size + 1)[:-1])
    padded = np.pad(noisy, hop, "reflect")
    enhanced = np.zeros(len(padded))
    for start in range(0, len(padded) - size + 1, hop):
        spectrum = np.fft.rfft(padded[start : start + size] * window).astype(np.complex64)
        cleaned = stream(spectrum.view(np.float32).reshape(1, -1, 1, 2))
        enhanced[start : start + size] += np.fft.irfft(cleaned.view(np.complex64).ravel()) * window
    assert len(expected) > len(noisy) - hop
    assert np.abs(enhanced[hop : hop + len(expected)] - expected).max() < 1e-3


def test_silero_hears_what_it_hears_on_ort(model_path, outside_models):
    audio, rate = soundfile.read(outside_models / "gtcrn_enhanced.wav", dtype="float32")
    chunks = audio[: len(audio) // 1152 * 1152].reshape(2, -1, 576).swapaxes(0, 1)
    stream, peer = argand.InferenceSession(model_path("silero")).stream(), on_ort(model_path("silero"))
    assert stream.pairs == {"state": "stateN"}
    state, heard = np.zeros((2, 2, 128), np.float32), []
    for chunk in chunks:
        expected, state = peer.run(None, {"input": chunk, "state": state, "sr": np.array(rate)})
        heard.append(stream(chunk, rate))
        np.testing.assert_allclose(heard[-1], expected, atol=5e-4)
    assert np.min(heard) < 0.1 and np.max(heard) > 0.9


@pytest.mark.slow
def test_complex_state_and_a_buffer_survive_export_and_saving(tmp_path):
    import torch

    class Resonator(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("gain", torch.ones(1))

        def forward(self, x, state):
            self.gain.mul_(0.5)
            z = state["z"] * (0.6 + 0.8j) + x
            return z * self.gain, {"z": z}

    inputs = torch.randn(6, 3, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    state = {"z": torch.full((3,), 1j)}
    argand.export(Resonator(), (inputs[0], state), tmp_path / "m.onnx")
    module, stream = Resonator(), argand.InferenceSession(tmp_path / "m.onnx").stream()
    stream.state = {"state": state}
    for x in inputs:
        y, state = module(x, state)
        stream = pickle.loads(pickle.dumps(stream))
        assert_close([stream(x), stream.state["state.z"]], [y.numpy(), state["z"].numpy()])
