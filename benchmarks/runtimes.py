"""Argand and its peers behind one face. Each is imported only when opened, so that memory is its own."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.models import Feeds

Run = Callable[[Feeds], list[Any]]
Source = Path | bytes

MODULES = {"Argand": "argand", "ORT": "onnxruntime", "OpenVINO": "openvino", "tract": "tract"}


def installed(runtime: str) -> bool:
    return importlib.util.find_spec(MODULES[runtime]) is not None


def open_session(runtime: str, source: Source, threads: int, *usual: Feeds) -> Any:
    """An `InferenceSession` of Argand or of ORT, with default options but for the number of threads.

    Argand is prepared for the `usual` feeds, so it has at once the code that it would settle on.
    """
    module = importlib.import_module(MODULES[runtime])
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = module.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    if usual and runtime == "Argand":
        session.prepare(*usual)
    return session


def open_model(runtime: str, source: Source, threads: int, *usual: Feeds) -> Run:
    if runtime == "OpenVINO":
        return _open_in_openvino(source, threads)
    session = open_session(runtime, source, threads, *usual)
    return lambda feeds: session.run(None, feeds)


def _open_in_openvino(source: Source, threads: int) -> Run:
    # Importing OpenVINO's converter sends a usage report over the network. The runtime does without it.
    sys.modules.setdefault("openvino.tools.ovc", None)
    import openvino

    # Left to itself, OpenVINO computes in bfloat16 wherever the processor can.
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1}
    core = openvino.Core()
    request = core.compile_model(core.read_model(source), "CPU", options).create_infer_request()
    return lambda feeds: list(request.infer(feeds, share_inputs=True).values())
