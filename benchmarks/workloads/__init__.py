"""Fourteen signal-processing models in PyTorch, and their exported files.

module, args = WORKLOADS["logmel"]()
session = argand.InferenceSession(exported("logmel", dynamic=True))
session(*other_sized("logmel"))
"""

import hashlib
from functools import cache
from pathlib import Path

import torch

import argand
from benchmarks.models import cache_folder
from benchmarks.workloads.models import WORKLOADS
from benchmarks.workloads.sizes import DYNAMIC_SHAPES, resized

__all__ = ["DYNAMIC_SHAPES", "WORKLOADS", "exported", "other_sized"]


def other_sized(name: str, **changes: int) -> tuple:
    """Arguments whose dynamic axes all differ from the example's."""
    return resized(name, WORKLOADS[name]()[1], **changes)


def exported(name: str, dynamic: bool = False, folder: Path | None = None) -> Path:
    """A workload's file. It is exported once, and again only when the workloads or the exporter change."""
    folder = (folder or cache_folder() / "workloads") / _version()
    path = folder / f"{name}{'_dynamic' * dynamic}.onnx"
    if not path.is_file():
        folder.mkdir(parents=True, exist_ok=True)
        argand.export(*WORKLOADS[name](), path, DYNAMIC_SHAPES[name] if dynamic else None)
    return path


@cache
def _version() -> str:
    package = Path(argand.__file__).parent
    digest = hashlib.sha256(torch.__version__.encode())
    for folder in (
        Path(__file__).parent,
        package / "pytorch",
        package / "lift",
        package / "ops/own",
        package / "rewrite/complex",
    ):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]
