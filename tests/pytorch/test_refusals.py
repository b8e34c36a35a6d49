"""A file refuses the sizes at which it would be wrong, and a refusal to export can be acted on."""

import inspect
import io
import re
import sys
import warnings

import numpy as np
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument as RefusedByOrt
from torch import nn
from torch.export import Dim

import argand
from argand.types import progress
from benchmarks.library import Library, LibraryError
from tests.pytorch.further_ops import r
from tests.support import assert_close, on_ort

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


def far_branch(x):
    return x * 2 if x.shape[0] > 1000 else x


def other_rank(x):
    return x[None] if x.shape[0] > 20 else x


def counted(x):
    return x * [1, 2, 3, 4][x.shape[0] // 10]


def chunked(x):
    return list(x.split(10))[1].flip(0)


def reads_only_the_shape(x):
    return torch.tensor(1.0 if x.shape[0] < 1000 else 2.0)


def squeezed(x):
    return x[15:].squeeze()


def through_a_tensor(x):
    return x.cos() if torch.tensor(x.shape[0]).sqrt() < 5 else x


def none_is_special(x):
    return x.sum()[None] if x.shape[0] == 0 else x.cumsum(0)[None]


def divides_by_a_count(x):
    return x.view(x.shape[0] // 100, -1) if x.shape[0] > 100 else x


def short_is_special(x):
    return x.cos() if x.shape[0] < 10 else x


# The function, the example's length, another that is served, one that is refused, and the condition.
CASES = [
    (far_branch, 16, 40, 1001, "n <= 1000"),
    (other_rank, 16, 20, 21, "n <= 20"),
    (counted, 16, 19, 20, r"\(n // 10\) == 1"),
    (chunked, 16, 19, 21, r".*n.* == 2"),
    (reads_only_the_shape, 16, 40, 1000, "n < 1000"),
    (squeezed, 160, 40, 16, ".*n.* != 1"),
    (through_a_tensor, 16, 24, 25, r"<number from test_refusals.py:\d+> == 1"),
    (none_is_special, 160, 40, 0, "n != 0"),
    (divides_by_a_count, 1600, 300, 50, "n > 100"),
]


def exported(function, length, folder):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return argand.export(function, r(length), folder / "model.onnx", [{0: "n"}])


def message(function, condition):
    return f"this file needs {condition}, because of test_refusals.py:{function.__code__.co_firstlineno + 1}"


@pytest.mark.parametrize(("function", "example", "served", "refused", "condition"), CASES)
def test_an_assumption_is_checked_when_the_file_runs(function, example, served, refused, condition, tmp_path):
    path, good, bad = exported(function, example, tmp_path), r(served), {"x": r(refused).numpy()}
    old = tmp_path / "old.onnx"
    argand.portable(path, old, inputs={"x": good.numpy()})
    session = argand.InferenceSession(path)
    for run in (
        lambda x: session.run(None, x),
        lambda x: on_ort(str(path), x),
        lambda x: on_ort(str(old), x),
    ):
        with pytest.raises((argand.ArgandError, RefusedByOrt), match=message(function, condition)):
            run(bad)
        assert_close(run({"x": good.numpy()}), [function(good).numpy()])
    assert "NumPy" not in session.explain()


@pytest.mark.parametrize(("function", "example", "served", "refused", "condition"), [CASES[0], CASES[6]])
def test_a_library_checks_too(function, example, served, refused, condition, tmp_path):
    argand.build(exported(function, example, tmp_path), tmp_path / "built", examples={"n": example})
    library, x = Library(tmp_path / "built"), r(served)
    assert_close(library.run({"x": x.numpy()}), [function(x).numpy()])
    with pytest.raises(LibraryError, match=message(function, condition)) as caught:
        library.run({"x": r(refused).numpy()})
    assert f"n = {refused}" in str(caught.value)


def test_declared_bounds_and_equal_sizes_are_checked(tmp_path):
    shapes = [{0: Dim("n", max=30)}, {0: "m"}]
    path = argand.export(
        lambda x, y: (x + y).mean() * y.shape[0], (r(4), r(4)), tmp_path / "model.onnx", shapes
    )
    for (n, m), condition in {
        (31, 31): "n <= 30, because of dynamic_shapes",
        (5, 1): "n == m|m == n",
    }.items():
        with pytest.raises(RefusedByOrt, match=condition):
            on_ort(str(path), {"x": np.ones(n, np.float32), "y": np.ones(m, np.float32)})


@pytest.mark.parametrize(
    ("function", "example", "warning"),
    [
        (other_rank, 16, "takes only sizes at which n <= 20"),
        (chunked, 16, r"the module takes x \[21\], but this file"),
        (short_is_special, 1000, r"the module takes x \[7\], but this file needs n >= 10"),
    ],
)
def test_export_warns_of_sizes_near_or_below_the_example_that_are_refused(
    function, example, warning, tmp_path
):
    with pytest.warns(UserWarning, match=warning):
        argand.export(function, r(example), tmp_path / "model.onnx", [{0: "n"}])


def on_a_value(m, x):
    return x if x.sum() > 0 else -x


def on_an_item(m, x):
    return x if x.max().item() > 0 else -x


def on_a_count(m, x):
    return x if x[x > 0].numel() > 2 else -x


def on_equality(m, x):
    return x if torch.equal(x, x.flip(0)) else -x


def on_chance(m, x):
    return x if torch.rand(()) > 0.5 else -x


def on_state(m, x):
    return x if m.calls > 3 else -x


def picks_by_data(m, x):
    return ([x, -x] * 9)[x.argmax()]


def leaves_for_numpy(m, x):
    return torch.from_numpy(x.numpy())


class Busy(nn.Module):
    """Changes all that it can before it is refused."""

    def __init__(self, body):
        super().__init__()
        self.body, self.steps, self.history, self.cache = body, 0, [], {"inner": {}}
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.steps, self.latest, self.cache["inner"]["x"] = self.steps + 1, x, x
        self.history.append(x)
        self.calls += 1
        return self.body(self, x)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        *((body, "branches on the values") for body in (on_a_value, on_an_item, on_a_count, on_equality)),
        *((body, "branches on the values") for body in (on_chance, on_state)),
        (picks_by_data, "needs a plain Python number"),
        (leaves_for_numpy, "gives NumPy a tensor"),
    ],
)
def test_a_refusal_quotes_the_line_prints_nothing_and_leaves_the_module(body, cause, tmp_path, capfd):
    module = Busy(body)
    calls, (source, first) = module.calls, inspect.getsourcelines(body)
    with pytest.raises(argand.Unsupported, match=cause) as caught:
        argand.export(module, r(8), tmp_path / "model.onnx")
    assert f"{__file__}:{first + 1}\n{source[1].rstrip()}" in str(caught.value)
    assert capfd.readouterr() == ("", "")
    assert (module.steps, module.history, module.cache, module.training) == (0, [], {"inner": {}}, True)
    assert (module.calls is calls, calls.item(), hasattr(module, "latest")) == (True, 0, False)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_export_shows_progress_on_a_terminal(is_terminal, tmp_path, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "PATIENCE", 0)
    argand.export(torch.cos, r(8), tmp_path / "model.onnx")
    stages = set(re.findall(r"s: (\w+)", screen.getvalue()))
    assert stages == ({"capturing", "translating", "writing", "checking"} if is_terminal else set())
    assert screen.getvalue().rpartition("\x1b[K")[2] == ""


def test_a_covariance_refuses_the_one_variable_for_which_it_is_a_scalar(tmp_path):
    with pytest.warns(UserWarning, match="takes only sizes at which rows != 1"):
        path = argand.export(lambda x: x.cov(), r(4, 6), tmp_path / "model.onnx", [{0: "rows", 1: "n"}])
    session, x = argand.InferenceSession(path), r(3, 9)
    assert_close(session(x), torch.cov(x).numpy())
    with pytest.raises(argand.InvalidArgument, match="this file needs rows != 1"):
        session(r(1, 9))
