"""The workloads on one of PyTorch's devices: Argand, and eager PyTorch on the same one."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

import argand
from argand.cli.measure import duration, race
from argand.gpu import Device
from argand.types.compare import difference
from benchmarks.eager import flat
from benchmarks.report import Report, ratio
from benchmarks.workloads import WORKLOADS, exported

_TOLERANCE = 3e-4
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
        "outputs stay on the device, and TF32 is off for both. PyTorch is eager, in inference mode.",
        ["Workload", "Argand", "PyTorch", "vs PyTorch", "CUDA graph", "Difference"],
    )
    for name in report.chosen(WORKLOADS):
        with report.case(name):
            _compare(report, name, device)


def _compare(report: Report, name: str, device: Device) -> None:
    (module, arguments), path = WORKLOADS[name](), exported(name)
    module = module.to(device.torch)
    arguments = tree_map_only(torch.Tensor, lambda x: x.to(device.torch), arguments)
    providers = [("TorchExecutionProvider", {"device": str(device.torch)})]
    session = argand.InferenceSession(path, providers=providers, enable_fallback=False)

    def finished(model: Callable[..., Any]) -> Callable[[], Any]:
        return lambda: (model(*arguments), device.synchronize())[0]

    calls = {"Argand": finished(session), "PyTorch": finished(module)}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.inference_mode():
        for _ in range(_WARM_UP):
            results = [tree_map_only(torch.Tensor, torch.Tensor.cpu, call()) for call in calls.values()]
        ours, eager = race(calls, report.seconds).values()
    replayed = "yes" if "CUDA graph" in session.explain() else "no"
    gap = report.agreement(name, difference(*map(flat, results)), _TOLERANCE)
    report.row(name, duration(ours), duration(eager), ratio(eager / ours), replayed, gap)
