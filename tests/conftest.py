"""What all tests share: a private code cache, repeatable property tests, outside models, strict skips."""

import os
import signal
from functools import partial
from pathlib import Path

import hypothesis
import pytest

from benchmarks.models import MODELS, Unavailable
from tests.exported import exported_workload

# The mark of a skip that no installation could prevent: for want of a GPU, say, or of AVX-512.
UNSERVABLE = "unservable:"

hypothesis.settings.register_profile(
    "argand", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("argand")


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Tests start from an empty cache, and leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARGAND_CACHE_DIR", str(tmp_path_factory.mktemp("code-cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_plans_from_the_background():
    """A worker would take time from other tests, and change at any moment which plan they see."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ARGAND_BACKGROUND", "0")
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A run that a script starts in the background inherits an ignored SIGINT, which some tests send."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def outside_models():
    """The folder of files that no package index serves, such as gtcrn.onnx and its recordings."""
    folder = os.environ.get("ARGAND_TEST_MODELS")
    if not folder:
        pytest.skip(f"{UNSERVABLE} ARGAND_TEST_MODELS does not name the folder that holds gtcrn.onnx")
    return Path(folder)


@pytest.fixture(scope="session")
def model_path(request):
    """`model_path("minilm")` is the file of a benchmark model, fetched if need be."""

    def path(name):
        if name == "gtcrn":
            return request.getfixturevalue("outside_models") / "gtcrn.onnx"
        try:
            return MODELS[name].path()
        except Unavailable as error:
            pytest.skip(str(error))

    return path


@pytest.fixture(scope="session")
def workload(tmp_path_factory):
    """`workload("logmel", dynamic=True)` is a PyTorch workload's file, with feeds and expected outputs."""
    folder = tmp_path_factory.getbasetemp()
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    return partial(exported_workload, shared / "workloads")


def pytest_runtest_setup():
    """Importing onnxruntime-extensions sets this, which makes protobuf far slower in every child process."""
    os.environ.pop("PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION", None)


def pytest_addoption(parser):
    parser.addoption(
        "--fail-on-skip", action="store_true", help=f"fail any skip whose reason lacks {UNSERVABLE!r}"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"model_path", "workload"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _failed_if_servable((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _failed_if_servable((yield), collector.config)


def _failed_if_servable(report, config):
    if report.skipped and config.getoption("--fail-on-skip") and not hasattr(report, "wasxfail"):
        _, _, reason = report.longrepr
        if UNSERVABLE not in reason:
            report.outcome = "failed"
            report.longrepr = (
                f"{reason}\nInstall what this test needs, or start its reason with {UNSERVABLE!r}."
            )
    return report
