"""From a PyTorch module to a standard ONNX file. This package needs the `torch` extra."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path


def load_export() -> Callable[..., Path]:
    if missing := [name for name in ("torch", "onnxscript") if not find_spec(name)]:
        raise ImportError(f"argand.export needs {' and '.join(missing)}. Install argand[torch]")
    from argand.pytorch.export import export

    return export
