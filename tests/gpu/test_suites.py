"""On the device: ONNX's backend suite, the workloads, published models and the examples."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import argand
from benchmarks.agreement import judge
from benchmarks.models import MODELS
from benchmarks.runtimes import open_model
from benchmarks.workloads import WORKLOADS
from tests.conformance.suite import cases, check
from tests.conformance.test_backend import reason_to_fail
from tests.exported import NAMES, TOLERANCE
from tests.gpu.support import DEVICE, ON_CUDA, open_session, providers
from tests.support import assert_close

EXAMPLES = Path(__file__).parents[2] / "examples"

# Where the true result is 0, these expect the 1.9e-7 that NumPy's FFT leaves, to within 1e-7.
NOISY = ("dft_inverse", "dft_inverse_opset19")

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::argand.engine.engine.CompilerWarning")]
either_kernels = pytest.mark.parametrize("kernels", ["torch", "generated"])


def test_backend_suite():
    """Every case that the CPU passes, whether it is lowered whole or in part."""
    failures, lowered = {}, 0
    for name, case in cases().items():
        if not reason_to_fail(name):
            case = replace(case, atol=1e-6) if name in NOISY else case
            try:
                session = check(case, compiled=True, providers=providers(), enable_fallback=False)
                lowered += "NumPy" not in session.explain()
            except Exception as error:
                failures[name] = error
    assert not failures
    assert lowered >= 1930


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", NAMES)
def test_workload(name, dynamic, workload):
    exported = workload(name, dynamic)
    session = open_session(exported.path)
    assert_close(session.run(None, exported.feeds), exported.expected, TOLERANCE)
    assert "NumPy" not in session.explain()


@pytest.mark.parametrize("name", NAMES)
def test_workload_on_generated_kernels(name, workload):
    """A card takes the full size too, which would keep the emulator for long."""
    for exported in [workload(name, dynamic) for dynamic in (True, False)[: 1 + ON_CUDA]]:
        session = open_session(exported.path, kernels="generated")
        assert_close(session.run(None, exported.feeds), exported.expected, TOLERANCE)
        assert "generated" in session.explain() and "NumPy" not in session.explain()


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        *((name, "torch") for name in MODELS if name != "kokoro"),
        *((name, "generated") for name in ("gtcrn", "whisper_mel", "silero")),
    ],
)
def test_published_model_agrees_with_ort(name, kernels, model_path):
    """The third length gets a plan whose sizes are open."""
    model, session = MODELS[name], open_session(model_path(name), kernels=kernels)
    ort = open_model("ORT", model_path(name), 1)
    lengths = [model.length // 4 + extra for extra in (0, 3, 7)] if model.length else [None]
    for seed, length in enumerate(lengths):
        feeds = model.feeds(length, seed)
        agrees, how = judge(model, [(feeds, session.run(None, feeds), ort(feeds))])
        assert agrees, how
        assert "NumPy" not in session.explain()


@either_kernels
def test_a_complex_network_takes_and_gives_tensors(kernels, workload):
    for name in "complex_linear", "complex_cnn":
        module, (x,) = WORKLOADS[name]()
        y = open_session(workload(name).path, kernels=kernels)(x.to(DEVICE))
        assert y.device.type == torch.device(DEVICE).type
        torch.testing.assert_close(y.cpu(), module(x), rtol=1e-4, atol=1e-5)


@either_kernels
@pytest.mark.parametrize("name", ["attribute_chooses_type", "inverse_real_fft", "many_types"])
def test_example_prints_what_it_does_on_the_cpu(name, kernels, monkeypatch, capsys):
    def output():
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    def on_device(*arguments, **keywords):
        opened.append(
            usual(*arguments, providers=providers(kernels=kernels), enable_fallback=False, **keywords)
        )
        return opened[-1]

    monkeypatch.setattr(sys, "argv", [name])
    usual, opened, expected = argand.InferenceSession, [], output()
    monkeypatch.setattr(argand, "InferenceSession", on_device)
    assert output() == expected != ""
    assert opened


@either_kernels
def test_a_dict_of_state_goes_round_on_the_device(kernels, workload):
    module, (obs, state) = WORKLOADS["lstm_policy"]()
    session = open_session(workload("lstm_policy").path, kernels=kernels)
    stream, ours = session.stream(), {key: value.to(DEVICE) for key, value in state.items()}
    stream.state = {"state": ours}
    for step in range(5):
        expected, state = module(obs * step, state)
        logits, ours = session((obs * step).to(DEVICE), ours)
        torch.testing.assert_close(logits.cpu(), expected, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(stream(obs.numpy() * step), expected.detach(), rtol=1e-4, atol=1e-5)
        assert "'state.h' to" not in session.explain()
    torch.testing.assert_close(ours["c"].cpu(), state["c"], rtol=1e-4, atol=1e-5)
