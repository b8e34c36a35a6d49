"""A real release of ONNX Runtime in another process, so that any release can be asked from this Python."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

_FIRST_MODEL = '<ir_version: 8, opset_import: ["": 13]> g (float[1] x) => (float[1] y) { y = Neg(x) }'


@dataclass(frozen=True)
class Attempt:
    stage: str = ""
    """Where it failed: `load`, `run` or `crash`. Empty if it did not."""
    error: str = ""
    seconds: float = 0
    outputs: list | None = None


class RealOrt:
    """The onnxruntime that `python` imports, with `folders` ahead of its own packages."""

    def __init__(self, python, folders=()):
        self._scratch = tempfile.TemporaryDirectory()
        first = Path(self._scratch.name, "first.onnx")
        onnx.save(onnx.parser.parse_model(_FIRST_MODEL), first)
        self._worker = subprocess.Popen(
            [python, Path(__file__).with_name("ort_worker.py"), first],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={
                **os.environ,
                "ORT_DISABLE_TELEMETRY": "1",
                "PYTHONPATH": os.pathsep.join(map(str, folders)),
            },
        )
        self.version = self.ask("version")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._worker.communicate()
        self._scratch.cleanup()

    def ask(self, request):
        print(json.dumps(request), file=self._worker.stdin, flush=True)
        return json.loads(self._worker.stdout.readline())

    def attempt(self, model, feeds=None, optimise=True):
        """Load a file or a `ModelProto`, and run it if there are feeds."""
        folder = Path(self._scratch.name)
        if isinstance(model, onnx.ModelProto):
            (folder / "model.onnx").write_bytes(model.SerializeToString())
            model = folder / "model.onnx"
        request = {"model": str(model), "optimise": optimise}
        if feeds is None:
            return Attempt(**self.ask(request))
        np.savez(folder / "feeds.npz", **feeds)
        reply = self.ask(request | {name: str(folder / f"{name}.npz") for name in ("feeds", "outputs")})
        if "error" in reply:
            return Attempt(**reply)
        with np.load(folder / "outputs.npz") as outputs:
            return Attempt(**reply, outputs=list(outputs.values()))
