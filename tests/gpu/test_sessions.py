"""Sessions on a device: providers, where data lies, device kernels, and errors that leave them working."""

import json
import subprocess
import sys
import threading
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import argand
from argand import OrtValue, Tensor, TensorSpec
from argand.gpu import Device
from argand.gpu.settings import products
from argand.types import tensors
from tests.gpu.support import DEVICE, check_against_numpy, open_session, parsed, providers
from tests.support import assert_close

CPU, CUDA, TORCH = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Torch"))
KIND, INDEX = torch.device(DEVICE).type, torch.device(DEVICE).index or 0
NEGATE = parsed("(float[n] x) => (y)", "y = Neg(x)")
X = np.arange(4, dtype=np.float32)

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="unservable: this machine has a GPU")


class Calls(TorchDispatchMode):
    """Notes PyTorch's calls, and lets `visit` see each one before it runs."""

    def __init__(self, visit=lambda name, arguments: None):
        super().__init__()
        self.visit, self.made = visit, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.visit(name := function.overloadpacket.__name__, args)
        if not function.is_view and name != "is_pinned":
            self.made.append((name, args))
        return function(*args, **(kwargs or {}))


def kinds(session):
    """The explanation, less its nodes and the name of the device."""
    lines = [line.partition(": ")[0] for line in session.explain().splitlines()]
    return [line.replace(str(Device(DEVICE)), "device").partition(",")[0] for line in lines]


# Providers


@without_gpu
@pytest.mark.parametrize(("asked", "chosen"), [([CUDA], [CPU]), ([CUDA, TORCH, CPU], [TORCH, CPU])])
def test_with_no_gpu_cuda_is_not_listed_and_falls_back(asked, chosen):
    assert CUDA not in argand.get_available_providers() and argand.get_device() == "CPU"
    with pytest.warns(UserWarning, match=f"'{CUDA}' is not available"):
        session = argand.InferenceSession(NEGATE, providers=asked)
    assert session.get_providers() == chosen
    assert_close(session(X), -X)


@without_gpu
def test_listing_providers_does_not_import_pytorch():
    code = "import argand, sys; argand.get_available_providers(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("request_", [(CUDA, {"device_id": "99"}), (TORCH, {"device": "abacus"})])
def test_a_device_that_is_not_there_falls_back(request_, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.warns(UserWarning, match=r"cannot use the device '(cuda:99|abacus)'"):
        assert argand.InferenceSession(NEGATE, providers=[request_]).get_providers() == [CPU]
    with pytest.raises(argand.Fail, match="cannot use the device"):
        argand.InferenceSession(NEGATE, providers=[request_], enable_fallback=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device_id": -1}, "device_id is a GPU's number"),
        ({"use_tf32": "yes"}, "'use_tf32' is 0 or 1"),
        ({"kernels": "triton"}, "'kernels' is 'generated' or 'torch', and not 'triton'"),
        ({"tf32": 1}, "no option 'tf32'. It has device_id, use_tf32"),
    ],
)
def test_bad_options(options, message, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(argand.InvalidArgument, match=message):
        argand.InferenceSession(NEGATE, providers=[(CUDA, options)])


def test_orts_own_options_are_accepted_and_warn_if_they_promise_something(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    options = {"cudnn_conv_algo_search": "DEFAULT", "arena_extend_strategy": 1, "gpu_mem_limit": 1 << 30}
    with warnings.catch_warnings(record=True, action="always") as caught:
        argand.InferenceSession(NEGATE, providers=[(CUDA, options)])
    about_options = [str(each.message) for each in caught if str(each.message).startswith("option")]
    assert about_options == ["option 'gpu_mem_limit' has no effect: set memory and streams with torch.cuda"]


def test_kernels_are_generated_by_default_only_on_a_card():
    session = argand.InferenceSession(NEGATE, providers=[(TORCH, {"device": DEVICE})])
    assert_close(session(X), -X)
    assert ("generated" in session.explain()) == (KIND == "cuda")


# PyTorch's settings


def precisions():
    backends = torch.backends
    settings = backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    return [setting.fp32_precision for setting in settings]


def layers():
    """A product, a convolution and a recurrent layer, and feeds for them."""
    weights = "w = Constant <value = float[1, 3, 1] {1, 2, 3}> ()"
    body = "m = MatMul(x, x)  c = Conv(x, x)  h = GRU <hidden_size = 1, linear_before_reset = 1> (x, w, w)"
    return parsed("(float[1, 1, 1] x) => (m, c, h)", f"{weights} {body}"), X[1:2].reshape(1, 1, 1)


@pytest.mark.parametrize("tf32", [False, True])
def test_each_library_rounds_to_tf32_only_if_asked_to(tf32, monkeypatch):
    (model, x), before, seen = layers(), precisions(), {}

    def visit(name, arguments):
        if name == "mm":
            seen.setdefault(name, torch.backends.cuda.matmul.fp32_precision == "tf32")
        if name == "_convolution":
            seen[name] = arguments[-1]

    def gru(*arguments, usual=torch.gru):
        seen["gru"] = torch.backends.cudnn.rnn.fp32_precision == "tf32"
        return usual(*arguments)

    monkeypatch.setattr(torch, "gru", gru)
    with Calls(visit):
        argand.InferenceSession(model, providers=providers(use_tf32=tf32))(x)
    assert (seen, precisions()) == (dict.fromkeys(["mm", "_convolution", "gru"], tf32), before)


@pytest.mark.slow
def test_settings_inherit_after_a_run_just_as_they_did_before():
    """Some cannot be put back by hand, so they are tried in a process of their own."""
    code = """if True:
        from tests.gpu.test_sessions import *
        backends, (model, x) = torch.backends, layers()

        def under_each_parent():
            own, seen = backends.fp32_precision, []
            for backends.fp32_precision in "ieee", "tf32", own:
                seen.append(precisions())
            return seen

        for setting in None, backends, backends.cudnn, backends.cuda.matmul, backends.cudnn.rnn:
            for value in "tf32", "ieee", "none":
                if setting:
                    setting.fp32_precision = value
                before = under_each_parent()
                for tf32 in 0, 1:
                    argand.InferenceSession(model, providers=providers(use_tf32=tf32))(x)
                    assert under_each_parent() == before, (setting, value, tf32)
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_cudnns_older_flag_can_be_read_during_a_run():
    """PyTorch refuses to, and so to enter `cudnn.flags`, while the newer settings disagree with it."""
    seen = []
    with Calls(lambda *_: seen.append(torch.backends.cudnn.allow_tf32)):
        open_session(NEGATE)(X)
    assert seen and all(seen)


def test_a_run_waits_for_those_with_the_other_precision():
    seen = []

    def look(tf32):
        with products(tf32):
            if not tf32:
                thread.start()
                thread.join(0.05)
            seen.append(torch.backends.cuda.matmul.fp32_precision == "tf32")

    thread = threading.Thread(target=look, args=[True])
    look(False)
    thread.join()
    assert seen == [False, True]


def test_products_keep_their_precision_whatever_the_caller_has_set():
    model = parsed("(float[n, n] x) => (y)", "y = MatMul(x, x)")
    x = np.random.default_rng(0).standard_normal((128, 128), np.float32)
    with torch.autocast(KIND, torch.bfloat16):
        check_against_numpy(model, {"x": x}, tolerance=1e-5)
    assert not open_session(model)(torch.tensor(x, device=DEVICE, requires_grad=True)).requires_grad


# Where data lies


class Foreign:
    """Another library's tensor."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize(
    "wrap", [lambda x: x, Foreign, OrtValue.from_dlpack, lambda x: OrtValue.from_dlpack(Foreign(x))]
)
def test_an_input_on_the_device_is_read_in_place_and_the_output_is_not_copied(wrap):
    session, x = open_session(NEGATE), torch.tensor(X, device=DEVICE)
    with Calls() as calls:
        (y,) = session.run_with_ort_values(None, {"x": wrap(x)})
    assert [(name, given.data_ptr()) for name, (given,) in calls.made] == [("neg", x.data_ptr())]
    assert y.device_name() == KIND and torch.from_dlpack(y).data_ptr() == y.data_ptr()
    assert_close(y.numpy(), -X)


def test_dlpack_from_another_device_does_not_pass_through_numpy(monkeypatch):
    monkeypatch.setattr(tensors, "DLPACK_CPU", None)
    session = open_session(NEGATE)
    assert session(Foreign(torch.tensor(X, device=DEVICE))).device.type == KIND
    assert "copy 'x' to device" not in kinds(session)


def test_binding_by_value_and_by_address():
    session, (x, y) = open_session(NEGATE), torch.zeros(2, 4, device=DEVICE)
    binding = session.io_binding()
    binding.bind_input("x", KIND, INDEX, np.float32, [4], x.data_ptr())
    binding.bind_output("y", KIND, INDEX, np.float32, [4], y.data_ptr())
    for turn in range(4):
        x.fill_(turn)
        session.run_with_iobinding(binding)
        assert y.tolist() == [-turn] * 4
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(X, KIND, INDEX))
    binding.bind_output("y", KIND, INDEX)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == KIND
    assert_close(binding.copy_outputs_to_cpu(), [-X])


def test_results_share_no_memory_with_feeds_weights_or_each_other():
    body = "a = Identity(x)  b = Neg(x)  c = Identity(b)  d = Constant <value_floats = [1.0, 2.0]> ()"
    session, x = open_session(parsed("(float[4] x) => (a, b, c, d)", body)), torch.tensor(X, device=DEVICE)
    for _ in range(4):
        for result, expected in zip(session(x), [X, -X, -X, [1, 2]]):
            assert result.tolist() == list(expected)
            result.fill_(9)


def test_plans_share_one_copy_of_a_weight():
    device, weight = Device(DEVICE), np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    forms = [weight, weight.copy(), weight.transpose(2, 0, 1), np.broadcast_to(weight, (5, 2, 3, 4))]
    held = [device.weight(form) for form in forms]
    assert len({each.tensor.data_ptr() for each in held}) == 1
    assert_close([each.to_host() for each in held], forms)
    assert_close(device.weight(-weight).to_host(), -weight)


def test_a_streams_state_stays_on_the_device(monkeypatch):
    model = parsed(
        "(float[4] x, float[4] h) => (float[4] y, float[4] h_next)", "h_next = Add(x, h)  y = Neg(h)"
    )
    stream = open_session(model).stream({"h": "h_next"})
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "numpy", None)
        outputs = [stream(torch.tensor(X, device=DEVICE)) for _ in range(5)]
    assert outputs[-1].tolist() == list(-4 * X)
    assert_close(stream.state["h"], 5 * X)


def test_explain_shows_each_transfer_around_a_node_with_no_device_form():
    body = "a = Neg(x)  text = Cast <to = 8> (a)  b = Cast <to = 1> (text)  y = Add(a, b)"
    session = open_session(parsed("(float[n] x) => (y)", body))
    assert_close(session(X), -2 * X)
    assert kinds(session) == [
        *("copy 'x' to device", "negative on device", "copy 'a' from device", "NumPy", "NumPy"),
        *("copy 'b' to device", "add on device", "copy 'y' from device"),
    ]


def test_a_loop_on_numpy_runs_its_body_on_the_device():
    body = """
        go = Constant <value = bool {1}> ()
        y = Loop <body = b (i, on, before) => (still, after) {
            still = Identity(on)  after = Concat <axis = 0> (before, x)
        }> (count, go, x)"""
    session = open_session(parsed("(float[n] x, int64 count) => (y)", body))
    assert session(torch.tensor(X, device=DEVICE), 2).tolist() == list(X) * 3


def test_generated_kernels_follow_sizes_that_data_and_loops_set():
    body = """
        go = Constant <value = bool {1}> ()  at = NonZero(x)  first = Cast <to = 1> (at)
        y = Loop <body = b (i, on, before) => (still, after) {
            still = Identity(on)  turned = Neg(before)  after = Concat <axis = 1> (turned, first)
        }> (count, go, first)"""
    feeds = [{"x": x, "count": np.array(count)} for x, count in [(X, 3), (X % 2, 0), (0 * X, 2), (X + 1, 5)]]
    check_against_numpy(parsed("(float[4] x, int64 count) => (y)", body), *feeds, kernels="generated")


def test_complex_inputs_and_outputs_stay_on_the_device():
    z = torch.tensor([1 + 2j, 3 - 1j], device=DEVICE)
    session = open_session(parsed("(complex64[n] z) => (y)", "y = Mul(z, z)"))
    torch.testing.assert_close(session(z.conj()), z.conj() ** 2)
    assert "NumPy" not in session.explain() and "copy 'z'" not in session.explain()


def test_a_profile_times_each_kernel(tmp_path):
    options = argand.SessionOptions(enable_profiling=True, profile_file_prefix=str(tmp_path / "profile"))
    session = open_session(NEGATE, options)
    for _ in range(2):
        session(np.ones(1 << 18, np.float32))
    with open(session.end_profiling()) as file:
        events = [each for each in json.load(file) if each["args"].get("op_name", "").startswith("negative")]
    assert events and all(each["dur"] > 0 for each in events)


# Device kernels


def with_kernel(kernel):
    ops = argand.Domain("com.acme")

    @ops.op
    def Scale(
        x: Tensor[np.float32], gain: Tensor[np.float32] | None = None, *, by: float
    ) -> Tensor[np.float32]:
        return x * gain * np.float32(by)

    Scale.infer(lambda x, gain: TensorSpec(x.dtype, x.shape))
    Scale.on_device(kernel)
    body = """
        gain = Constant <value_float = 2.0> ()
        a = Neg(x)  b = com.acme.Scale <by = 3.0> (a, gain)  y = Add(a, b)"""
    return open_session(parsed("(float[n] x) => (y)", body), ops=[ops])


def test_a_device_kernel_needs_no_transfer_and_cannot_harm_its_inputs():
    session = with_kernel(lambda x, gain, *, by: x.mul_(gain.mul_(by)))
    for _ in range(3):
        assert session(torch.tensor(X, device=DEVICE)).tolist() == list(-7 * X)
    assert kinds(session) == [
        "negative on device",
        "device kernel on device",
        "add on device",
        "copy 'y' from device",
    ]


def test_a_device_kernel_may_decline():
    def kernel(x, gain):
        raise argand.native.Decline("too short")

    session = with_kernel(kernel)
    assert_close(session(X), -7 * X)
    assert "NumPy" in kinds(session)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda x, gain: x.double(), r"returned float64, and should return float32"),
        (lambda x, gain: x[1:], r"returned float32\[3\], and its inference says float32\[4\]"),
        (lambda x, gain: X, "its device kernel returned a ndarray, not a torch.Tensor"),
    ],
)
def test_a_device_kernel_is_held_to_the_signature(kernel, message):
    with pytest.raises(argand.RuntimeException, match=f"com.acme::Scale.*{message}"):
        with_kernel(kernel)(X)


def test_a_device_kernel_must_fit_its_operator():
    with pytest.raises(TypeError, match=r"the device kernel of com\.acme::Scale does not fit"):
        with_kernel(lambda x: x)


# Errors


@pytest.mark.parametrize(
    ("body", "bad", "node"),
    [
        ("y = Gather(x, i)", 4, "Gather"),
        ("y = ScatterElements(x, i, x)", -5, "ScatterElements"),
        ("y = Div(i, i)", 0, "Div"),
    ],
)
@pytest.mark.parametrize("kernels", ["torch", "generated"])
def test_a_fault_names_its_node_and_the_session_still_works(body, bad, node, kernels):
    session = open_session(parsed("(float[4] x, int64[4] i) => (y)", body), kernels=kernels)
    good = np.array([1, 2, 3, -4])
    before = session(X, good)
    with pytest.raises(argand.InvalidArgument, match=node):
        session(torch.tensor(X, device=DEVICE), torch.tensor([1, 2, 3, bad], device=DEVICE))
    assert_close(session(X, good), before)


@pytest.mark.parametrize("kernels", ["torch", "generated"])
def test_a_size_that_no_memory_holds_is_an_error_after_which_the_session_works(kernels):
    model = parsed("(float[1] x, int64[1] size) => (y)", "a = Expand(x, size)  y = Neg(a)")
    session = open_session(model, kernels=kernels)
    with pytest.raises(argand.Fail, match="too little memory"):
        session(X[1:2], [1 << 46])
    assert session(X[1:2], [2]).tolist() == [-1, -1]


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED")]
)
def test_a_run_that_exhausts_the_device_lets_go_of_its_tensors(error):
    session, held = open_session(parsed("(float[n] x) => (y)", "a = Neg(x)  y = Exp(a)")), []

    def exhausted(name, arguments):
        if name == "exp":
            held.append(weakref.ref(arguments[0]))
            raise type(error)(*error.args)

    with pytest.raises(argand.Fail, match=f"too little memory.*{error}") as caught, Calls(exhausted):
        session(X)
    assert caught.value and held[0]() is None
    assert_close(session(X), np.exp(-X))


def test_a_sparse_tensor_is_refused():
    with pytest.raises(argand.InvalidArgument, match="sparse"):
        open_session(NEGATE)(torch.tensor(X, device=DEVICE).to_sparse())
