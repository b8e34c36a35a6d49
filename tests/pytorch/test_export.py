"""What `argand.export` makes of a call: names, nesting, state, dynamic axes, and its errors."""

import inspect
import runpy
from collections import namedtuple
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.export import Dim

import argand
from argand.pytorch.nodes import emit
from argand.pytorch.rules import table
from argand.types.errors import Fail, InvalidArgument, Unsupported
from tests.pytorch.further_ops import c, r
from tests.pytorch.support import assert_agrees
from tests.support import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]

Polar = namedtuple("Polar", "radius phase")


@dataclass
class Batch:
    signal: torch.Tensor
    gains: list


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def ports(values):
    return {value.name: value.shape for value in values}


def test_nested_and_complex_values_come_back_as_they_were(path):
    def module(batch, offset, *, scale):
        z = batch.signal * batch.gains[0] * scale + offset.radius
        return {"polar": Polar(z.abs(), z.angle()), "both": Batch(z, [None, batch.gains[1]]), "tag": "a"}

    signal, gains, offset = c(3), [r(3), r(2)], Polar(r(1), r(1))
    argand.export(module, (Batch(signal, gains), offset), path, kwargs={"scale": 2})
    session = argand.InferenceSession(path)
    result = session(Batch(signal, gains), offset, scale=2)
    z = (signal * gains[0] * 2 + offset.radius).numpy()
    inputs = {"batch.signal": [3, 2], "batch.gains.0": [3], "batch.gains.1": [2], "offset.radius": [1]}
    assert ports(session.get_inputs()) == inputs
    assert list(ports(session.get_outputs())) == [
        "polar.radius",
        "polar.phase",
        "both.signal",
        "both.gains.1",
    ]
    assert_close([*result["polar"], result["both"].signal], [np.abs(z), np.angle(z), z])
    assert (result["polar"]._fields, result["both"].gains[0], result["tag"]) == (Polar._fields, None, "a")
    with pytest.raises(InvalidArgument, match="scale"):
        session(Batch(signal, gains), offset, scale=3)


def test_ignored_entries_may_be_given_or_left_out(path):
    batch = {"label": r(2), "x": r(3), "file": object()}
    session = argand.InferenceSession(argand.export(lambda batch: batch["x"] * 2, (batch,), path))
    assert ports(session.get_inputs()) == {"batch.x": [3]}
    assert_close([session(batch), session({"x": batch["x"]})], [batch["x"].numpy() * 2] * 2)


def test_a_complex_parameter_keeps_logical_axes(path):
    module = nn.Linear(8, 8, dtype=torch.complex64)
    module.forward = lambda z: (module.weight * z)[..., 1:5].unsqueeze(-1)
    z = c(8, 8)
    assert_close(argand.InferenceSession(argand.export(module, z, path))(z), module(z).detach().numpy())


class Smoother(nn.Module):
    """Updates its buffers by assignment, in place, and through a slice."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.full((3,), 1 + 2j))
        self.register_buffer("count", torch.tensor(0))
        self.register_buffer("history", torch.zeros(2, 3))

    def forward(self, z):
        self.count += 1
        self.mean = self.mean + (z - self.mean) / (self.count + 1)
        self.history[self.count[None] % 2] = z.abs()
        self.history[:, 0].mul_(0.5)
        return self.mean * self.history.sum(0)


def test_buffers_that_a_module_updates_become_state(path):
    module = Smoother()
    stream = argand.InferenceSession(argand.export(module, c(3), path)).stream()
    assert module.training
    assert module.count == 0
    assert stream.pairs == {name: f"next_{name}" for name in ("mean", "count", "history")}
    for z in c(5, 3):
        assert_close(stream(z), module(z).numpy())
    assert_close(stream.state["mean"], module.mean.numpy())
    module.mean = c(3)
    stream.state = {"mean": module.mean}
    assert_close(stream(z), module(z).numpy())


def by_dict(x, memory):
    return x + memory["last"], {"total": memory["total"] + x, "last": x}


def by_tuple(x, h):
    return x + h, x * h


@pytest.mark.parametrize(
    ("module", "memory", "state", "inputs"),
    [
        (by_dict, {"last": r(2), "total": r(2)}, None, ["memory.last", "memory.total"]),
        (by_dict, {"last": r(2), "total": r(2)}, {"memory.last": "1.last"}, ["memory.last"]),
        (by_dict, {"last": r(2), "total": r(2)}, {}, []),
        (by_tuple, r(2), None, []),
        (by_tuple, r(2), {"h": "output.1"}, ["h"]),
        (by_tuple, r(2), {"h": 1}, ["h"]),
    ],
)
def test_state_is_paired(module, memory, state, inputs, path):
    session = argand.InferenceSession(argand.export(module, (r(2), memory), path, state=state))
    fed = [name for name in ports(session.get_outputs()) if name.startswith("next_")]
    assert sorted(fed) == [f"next_{name}" for name in inputs]
    if inputs:
        assert session.stream().pairs == {name: f"next_{name}" for name in inputs}


def test_a_cache_may_grow_from_nothing(path):
    def module(x, cache):
        keys = torch.cat([cache["keys"], x])
        return keys.mean(0), {"keys": keys}

    argand.export(module, (r(1, 2), {"keys": r(0, 2)}), path, {"cache.keys": {0: "past"}})
    stream, rows = argand.InferenceSession(path).stream(), r(4, 1, 2)
    for count, row in enumerate(rows, 1):
        assert_close(stream(row), rows[:count, 0].mean(0).numpy())


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ({"x": {0: "batch", -1: "length"}}, ["batch", "length"]),
        (({0: Dim("batch")},), ["batch", 6]),
        ([(Dim.STATIC, 2 * Dim("half"))], [1, "2*half"]),
        ({"x": [Dim.DYNAMIC, Dim.AUTO]}, ["x_0", "x_1"]),
    ],
)
def test_dynamic_shapes_in_each_form(shapes, expected, path):
    def module(x):
        return torch.einsum("bi,bi->bi", x, x)

    session = argand.InferenceSession(argand.export(module, r(1, 6), path, shapes))
    assert [port.shape for port in (*session.get_inputs(), *session.get_outputs())] == [expected] * 2


def test_sizes_of_one_that_are_related_under_different_names(path):
    def module(past, new, mask):
        return torch.cat([past, new]) * mask

    shapes = [{0: "past"}, {0: "new"}, {0: "both"}]
    argand.export(module, (r(1), r(1), r(2)), path, shapes)
    assert_agrees(path, module, (r(4), r(3), r(7)))


def test_control_flow_on_complex_values(path):
    def module(z):
        z = torch.cond(z.real.sum() > 0, lambda z: z * 1j, lambda z: z.exp(), (z,))
        return torch.while_loop(lambda z: z.abs().sum() < 50, lambda z: (z * (1 + 1j),), (z,))[0]

    z = c(3)
    assert_agrees(argand.export(module, z, path), module, (z,), (-z,))


def test_each_body_has_a_name_of_its_own(path):
    """ORT 1.18 to 1.26 take the last function of a name, whatever its overload."""
    argand.export(lambda z: torch.fft.ifft(torch.fft.fft(z) ** 2, dim=0), c(3, 4), path)
    assert len({function.name for function in onnx.load(path).functions}) == 2


def uses_eig(a):
    return torch.linalg.eigvals(a)


def branches_on_data(x):
    return x if x.sum() > 0 else -x


def fixes_its_length(x):
    return torch.stack(list(x)[::-1])


def multiplies_wrongly(x):
    return x @ torch.ones(5, 5)


@pytest.mark.parametrize(
    ("module", "shapes", "error", "cause"),
    [
        (uses_eig, None, Unsupported, r"linalg_eigvals.default of \(float32\[3, 3\]\)"),
        (branches_on_data, None, Unsupported, "branches on the values"),
        (fixes_its_length, [{0: "rows"}], InvalidArgument, "axis 0 of 'x' cannot be dynamic"),
        (multiplies_wrongly, None, Unsupported, "cannot capture"),
    ],
)
def test_an_error_quotes_the_users_line(module, shapes, error, cause, path):
    source, first = inspect.getsourcelines(module)
    with pytest.raises(error, match=cause) as caught:
        argand.export(module, r(3, 3), path, shapes)
    assert f"{__file__}:{first + 1}\n{source[1].rstrip()}" in str(caught.value)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((r(2),), {}, r"do not suit the module's \(x, h\)"),
        ((r(2), r(2)), {"dynamic_shapes": {"y": {0: "n"}}}, "'y', which is no argument"),
        ((r(2), r(2)), {"dynamic_shapes": {"x": {1: "n"}}}, "axis 1 of 'x', which has 1 axes"),
        ((r(2), r(1)), {"dynamic_shapes": [{0: "n"}, {0: "n"}]}, "both follow 'n'"),
        ((np.ones(2), r(2)), {"dynamic_shapes": {"x": {0: "n"}}}, "'x', whose example is not a torch"),
        ((r(2), r(2)), {"state": {"g": 1}}, "names 'g', which is none of 'x', 'h'"),
        ((r(2), r(1)), {"state": {"h": 1}}, r"feeds 'h', a float32\[1\]"),
    ],
)
def test_a_wrong_call_is_explained(args, options, message, path):
    with pytest.raises(InvalidArgument, match=message):
        argand.export(by_tuple, args, path, **options)


class Delay(nn.Module):
    """Returns what it was last given, at first `start`."""

    def __init__(self, start, buffered=True):
        super().__init__()
        (self.register_buffer if buffered else self.__setattr__)("last", start)

    def forward(self, x):
        previous, self.last = self.last, x
        return x * 0 if previous is None else previous


def test_an_inner_modules_buffer_may_be_replaced_and_returned(path):
    module, rows = nn.Sequential(Delay(r(2)), Delay(r(2))), r(4, 2)
    stream = argand.InferenceSession(argand.export(module, r(2), path)).stream()
    assert_close([stream(row) for row in rows], [module(row).numpy() for row in rows])


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Delay(r(2), buffered=False), r"(?s)'last'.*register_buffer"),
        (Delay(r(1)), r"(?s)'last'.*must keep its shape"),
        (Delay(None), "changes from call to call"),
    ],
)
def test_state_that_the_file_would_forget_is_refused(module, message, path):
    before = module.last
    with pytest.raises(Unsupported, match=message):
        argand.export(module, r(2), path)
    assert module.last is before


def spoil_cosine(monkeypatch, wrong):
    monkeypatch.setitem(table._RULES, (torch.ops.aten.cos, False), [wrong])


def test_a_rule_that_breaks_is_reported_and_passed_over(path, monkeypatch):
    spoil_cosine(monkeypatch, lambda out, x: x.missing)
    with pytest.warns(RuntimeWarning, match=r"own translation of aten.cos.default failed.*AttributeError"):
        argand.export(torch.cos, r(4), path)
    assert_agrees(path, torch.cos, (r(4),))


def test_the_check_blames_an_operator_and_keeps_the_old_file(path, monkeypatch):
    spoil_cosine(monkeypatch, lambda out, x: emit("Sin", x, like=out))
    path.write_text("old")
    with pytest.raises(Fail, match=r"first operator to differ is aten.cos.default .*\n.*test_export.py"):
        argand.export(lambda x: x.exp().cos() + 1, r(4), path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("size", [12, 21, 5], ids=["smaller", "larger", "odd"])
def test_the_check_tries_other_sizes(size, path, monkeypatch):
    def wrong_at_one_size(out, x):
        return emit("Cos", x + (torch.full((), x.shape[0]) == size), like=out)

    spoil_cosine(monkeypatch, wrong_at_one_size)
    with pytest.raises(Fail, match=rf"(?s)not right at every size. With x \[{size}\].*aten.cos"):
        argand.export(lambda x: x.cos(), r(16), path, [{0: "n"}])
    assert not path.exists()


def test_the_complex_network_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "complex_network.py"))
    assert "complex64[3, 1]\nas the file declares it: float32[3, 1, 2]" in capsys.readouterr().out
