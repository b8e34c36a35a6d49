"""`argand.install()`: making `import onnxruntime` give Argand."""

from __future__ import annotations

import importlib.machinery
import importlib.metadata
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from argand.types import errors

ORT_VERSION = "1.32.0"
"""The release of ONNX Runtime whose API Argand follows. Packages compare `__version__` with it."""

_NAME = "onnxruntime"
_NATIVE_MODULES = ("onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection")
_NEVER_RAISED = ("EngineError", "EPFail", "ModelLoaded", "NoModel", "NotFound")


def install() -> None:
    """Make `import onnxruntime` give Argand in this process. Call it before importing packages that use ORT.

    If ORT is installed, its tools in Python, such as `onnxruntime.quantization`, remain, and run on Argand.
    """
    import argand
    from argand import backend

    if getattr(sys.modules.get(_NAME), "InferenceSession", None) is argand.InferenceSession:
        return
    if sys.modules.get(_NAME):
        warnings.warn(
            "onnxruntime was imported before argand.install(). Code that imported it keeps ONNX Runtime",
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]

    api = {name: getattr(argand, name) for name in argand.__all__}
    api |= {"SessionIOBinding": argand.IOBinding, "Session": argand.InferenceSession}
    api |= {"__version__": ORT_VERSION, "get_version_string": lambda: ORT_VERSION}
    real = importlib.machinery.PathFinder.find_spec(_NAME)
    package = _module(
        _NAME, api | {"__file__": argand.__file__}, (real and real.submodule_search_locations) or []
    )
    package.__getattr__ = _missing  # type: ignore[method-assign]
    _module(f"{_NAME}.capi", {}, [])
    native = api | {name: type(name, (errors.Fail,), {}) for name in _NEVER_RAISED}
    native["NotImplemented"] = errors.Unsupported
    for name in _NATIVE_MODULES:
        _module(f"{_NAME}.capi.{name}", native)
    interface = {name: getattr(backend, name) for name in backend.__all__}
    _module(f"{_NAME}.backend", interface, [])
    _module(f"{_NAME}.backend.backend", interface | {"OnnxRuntimeBackend": backend.ArgandBackend})
    if not real:
        sys.meta_path.append(_Listing())


def _module(name: str, contents: Mapping[str, Any], folders: Sequence[str] | None = None) -> ModuleType:
    """Register a module. With `folders` it is a package, whose other modules are looked for there."""
    module = sys.modules[name] = ModuleType(name)
    module.__spec__ = importlib.machinery.ModuleSpec(name, None, is_package=folders is not None)
    if folders is not None:
        module.__path__ = module.__spec__.submodule_search_locations = list(folders)
    vars(module).update(contents)
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def _missing(name: str) -> Any:
    raise AttributeError(f"onnxruntime is Argand here, which has no {name!r}")


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return (
            f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: {ORT_VERSION}\n"
            if filename == "METADATA"
            else None
        )

    def locate_file(self, path: Any) -> Any:
        return path


class _Listing(importlib.metadata.DistributionFinder):
    """Some packages ask `importlib.metadata` for ORT's version before they will import it."""

    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        if getattr(context, "name", None) == _NAME:
            yield _Distribution()
