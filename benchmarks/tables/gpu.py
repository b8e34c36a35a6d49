"""The workloads on one of PyTorch's devices: Argand beside PyTorch on the same one; and lone transforms."""

import math
import os
import time
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from onnx import helper
from torch.utils._pytree import tree_map_only

import argand
from argand.cli.measure import duration, race
from argand.gpu import Device
from argand.types.compare import difference
from benchmarks.eager import flat
from benchmarks.graphs import model_of
from benchmarks.report import ABSENT, Report, ratio
from benchmarks.workloads import WORKLOADS, exported

_TOLERANCE = 3e-4
_QUICK_SECONDS = 100
_SAMPLES = 1 << 24
_LENGTHS = 400, 512, 1024, 4096
_WARM_UP = 4
"""Enough runs for a CUDA graph to be captured and replayed."""


def measure(report: Report) -> None:
    try:
        device = Device(os.environ.get("ARGAND_BENCH_DEVICE", "cuda"))
    except argand.Fail as error:
        report.fail(f"{error}. With no GPU, try: make bench-gpu DEVICE=cpu")
        return
    card = torch.cuda.get_device_name(device.torch) if device.torch.type == "cuda" else "the CPU"
    report.table(
        f"Workloads on {device}",
        f"Time per call on {card}, until the device is idle, with PyTorch {torch.__version__}. Inputs and "
        "outputs stay on the device, and TF32 is off for all. PyTorch is eager, in inference mode. A quick "
        f"run leaves `torch.compile` out after {_QUICK_SECONDS} seconds.",
        [
            "Workload",
            "Argand",
            "PyTorch",
            "torch.compile",
            "vs PyTorch",
            "Kernels",
            "CUDA graph",
            "Difference",
        ],
    )
    deadline, speedups = time.monotonic() + (_QUICK_SECONDS if report.quick else math.inf), []
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            compiles = device.torch.type == "cuda" and time.monotonic() < deadline
            speedups.append(_compare(report, name, device, compiles))
    if speedups:
        report.row("Geometric mean", "", "", "", ratio(geometric_mean(speedups)))
    report.table(
        f"Lone transforms on {device}",
        f"Real transforms of {_SAMPLES} samples, with no CUDA graph. On a card, PyTorch's are cuFFT's.",
        ["Length", "Argand", "PyTorch", "Share of its time", "Kernels", "Difference"],
    )
    for length in _LENGTHS:
        with report.case(str(length)):
            _transform(report, length, device)


def _session(model: Any, device: Device, **options: Any) -> argand.InferenceSession:
    providers = [("TorchExecutionProvider", {"device": str(device.torch), **options})]
    return argand.InferenceSession(model, providers=providers, enable_fallback=False)


def _raced(
    report: Report, device: Device, models: dict[str, Callable[..., Any]], *arguments: Any
) -> tuple[list[float], float]:
    """The time of each, and the difference of the first one's results from the second's."""

    def finished(model: Callable[..., Any]) -> Callable[[], Any]:
        return lambda: (model(*arguments), device.synchronize())[0]

    calls = {name: finished(model) for name, model in models.items()}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.inference_mode():
        for _ in range(_WARM_UP):
            results = [tree_map_only(torch.Tensor, torch.Tensor.cpu, call()) for call in calls.values()]
        return list(race(calls, report.seconds).values()), difference(*map(flat, results[:2]))


def _kernels(session: argand.InferenceSession) -> str:
    """A plan that has fallen back shows here."""
    return "generated" if "generated" in session.explain() else "torch"


def _compare(report: Report, name: str, device: Device, compiles: bool) -> float:
    (module, arguments), session = WORKLOADS[name](), _session(exported(name), device)
    module = module.to(device.torch)
    arguments = tree_map_only(torch.Tensor, lambda x: x.to(device.torch), arguments)
    models = {"Argand": session, "PyTorch": module} | (
        {"compiled": torch.compile(module)} if compiles else {}
    )
    with torch._dynamo.config.patch(suppress_errors=True):  # What it cannot compile runs eagerly.
        (ours, eager, *compiled), gap = _raced(report, device, models, *arguments)
    times = duration(ours), duration(eager), duration(*compiled) if compiled else ABSENT
    replayed = "yes" if "CUDA graph" in session.explain() else "no"
    report.row(
        name,
        *times,
        ratio(eager / ours),
        _kernels(session),
        replayed,
        report.agreement(name, gap, _TOLERANCE),
    )
    return eager / ours


def _transform(report: Report, length: int, device: Device) -> None:
    x = np.random.default_rng(0).standard_normal((_SAMPLES // length, length, 1), np.float32)
    model = model_of([helper.make_node("DFT", ["x"], ["y"], axis=1, onesided=1)], x)
    session = _session(model, device, enable_cuda_graph=0)
    models = {"Argand": session, "PyTorch": lambda x: torch.fft.rfft(x[..., 0])}
    (ours, theirs), gap = _raced(report, device, models, torch.from_numpy(x).to(device.torch))
    agreement = report.agreement(str(length), gap, _TOLERANCE)
    report.row(length, duration(ours), duration(theirs), ratio(ours / theirs), _kernels(session), agreement)
