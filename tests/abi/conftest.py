"""Operator libraries, compiled against ORT's own headers."""

import fcntl
import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def headers():
    """The folder of ORT's headers, in the conda prefix that an environment variable names."""

    def folder(variable="ARGAND_TEST_ORT"):
        if not os.environ.get(variable):
            pytest.skip(f"{variable} does not name an installation of onnxruntime-cpp")
        return next(Path(os.environ[variable], "include").rglob("onnxruntime_c_api.h")).parent

    return folder


@pytest.fixture(scope="session")
def build(headers, tmp_path_factory):
    """`build(source)` is the library of a C++ file. Parallel workers share it."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder

    def library(source, variable="ARGAND_TEST_ORT"):
        target = folder / f"{source.stem}-{variable}.so"
        with open(target.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                flags = ["-std=c++17", "-shared", "-fPIC", f"-I{headers(variable)}"]
                subprocess.run(["c++", *flags, source, "-o", target], check=True)
        return str(target)

    return library


@pytest.fixture(scope="session")
def features(build):
    return build(Path(__file__).with_name("features.cc"))
