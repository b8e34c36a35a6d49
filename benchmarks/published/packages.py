"""Installing and importing the packages, without all that they need only to train, plot and fetch data."""

import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from benchmarks.models import cache_folder

_REQUIREMENTS = Path(__file__).with_name("requirements.txt")

_NOT_NEEDED = """
    argbind bottleneck configmypy ffmpy flatten_dict hyperpyyaml kornia_rs loguru lxml markdown2 matplotlib
    mpl_toolkits natsort nest_asyncio obspy omegaconf penn pylstraight pytorch_lightning randomname runstats
    seaborn skimage sounddevice tensorboard torchcomp torchlpc torchmetrics torchvision wandb wavio zencfg
"""


def install() -> Path:
    """The folder of the pinned packages. It is apart from the environment, and brings no other PyTorch."""
    folder = cache_folder() / "packages" / hashlib.sha256(_REQUIREMENTS.read_bytes()).hexdigest()[:12]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                draft = Path(scratch, "packages")
                options = ["--quiet", "--no-deps", "--no-compile", "--target", draft, "-r", _REQUIREMENTS]
                subprocess.run([sys.executable, "-m", "pip", "install", *options], check=True)
                # These link to CUDA. Without them torchaudio uses its Python forms.
                for extension in draft.glob("torchaudio/lib/*.so"):
                    extension.unlink()
                draft.rename(folder)
    return folder


@contextmanager
def importing() -> Iterator[None]:
    """Meanwhile, a package that no forward pass needs can be imported, and is hollow."""
    sys.path.append(str(install()))
    sys.meta_path.append(finder := _HollowFinder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in [name for name, module in sys.modules.items() if isinstance(module, _HollowModule)]:
            del sys.modules[name]


def skip_init(*packages: str) -> None:
    """Let a package's modules be imported without its `__init__`, which imports all the others."""
    for name in packages:
        spec = importlib.util.find_spec(name)
        assert spec, name
        sys.modules.setdefault(name, importlib.util.module_from_spec(spec))


class _Hollow(type):
    """A class that may be inherited from, called, or used as a decorator, and has every attribute."""

    def __getattr__(cls, name: str) -> type:
        return _hollow(name)


def _hollow(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)
    methods = {
        "__init__": lambda self, *args, **kwargs: None,
        "__call__": lambda self, first=None, *args, **kwargs: first,
    }
    return _Hollow(name, (), methods)


class _HollowModule(types.ModuleType):
    __version__ = "99.0"

    def __getattr__(self, name: str) -> type:
        return _hollow(name)


class _HollowFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        wanted = name.partition(".")[0] in _NOT_NEEDED.split()
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: Any) -> types.ModuleType:
        return _HollowModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass
