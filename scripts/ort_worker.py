"""Answers for one installed release of ONNX Runtime, under that release's own Python.

It reads one JSON request a line and writes one JSON reply. Its argument is any small model.
It needs only onnxruntime and NumPy.
"""

import json
import os
import sys
import time

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as bindings


def registry():
    """The schemas and CPU kernels, which wheels list from 1.16 on."""
    if not hasattr(bindings, "get_all_opkernel_def"):
        return None
    schemas = [
        {
            "domain": schema.domain,
            "name": schema.name,
            "since": schema.since_version,
            "inputs": [[port.name, port.typeStr, port.option.name] for port in schema.inputs],
            "outputs": [[port.name, port.typeStr, port.option.name] for port in schema.outputs],
            "types": {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints},
            "attributes": {name: [int(each.type), each.required] for name, each in schema.attributes.items()},
        }
        for schema in bindings.get_all_operator_schema()
    ]
    kernels = [
        [kernel.domain, kernel.op_name, *kernel.version_range, kernel.type_constraints]
        for kernel in bindings.get_all_opkernel_def()
        if kernel.provider == "CPUExecutionProvider"
    ]
    return {"schemas": schemas, "kernels": kernels}


def attempt(model, feeds=None, outputs=None, optimise=True):
    """Load a model and, given an .npz of feeds, run it and save its outputs. `stage` is where it failed."""
    stage = "load"
    try:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if not optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        if feeds is None:
            return {}
        stage, arrays = "run", dict(np.load(feeds))
        started = time.process_time()
        results = session.run(None, arrays)
        seconds = time.process_time() - started
        np.savez(outputs, *results)
        return {"seconds": seconds}
    except Exception as error:  # ORT's exceptions share no narrower base.
        return {"stage": stage, "error": str(error)}


def isolated(request):
    """The attempt, in a child process: some malformed models crash the runtime."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Some releases print their errors among the replies.
        os.write(writing, json.dumps(attempt(**request)).encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        reply = pipe.read()
    os.waitpid(child, 0)
    return json.loads(reply) if reply else {"stage": "crash", "error": "the process died"}


def main():
    onnxruntime.set_default_logger_severity(4)
    attempt(sys.argv[1])  # The first session registers every schema. Forked children inherit that work.
    questions = {"version": lambda: onnxruntime.__version__, "registry": registry}
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(questions[request]() if isinstance(request, str) else isolated(request)), flush=True)


if __name__ == "__main__":
    main()
