"""`argand.ray`, on a local cluster of two workers that contacts no address but loopback."""

import os
import re
import signal
import sys
import time
import types
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import argand
from argand import Tensor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")]

LEVELS = """
<ir_version: 10, opset_import: ["": 21, "com.acme": 1]>
levels (float[{shape}] audio) => (level, softened, total) {{
    softened = com.acme.Soften(audio)
    last = Constant <value_ints = [-1]> ()
    level = ReduceL2 <keepdims = 0> (softened, last)
    total = ReduceSum <keepdims = 0> (softened)
}}"""


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this binds Ray to loopback.
        import ray
        import ray.data

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before it was confined"
        # Even with the dashboard and statistics off, this process would ask the clouds' metadata addresses.
        patch.setattr(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        ray.init(
            address="local",
            num_cpus=4,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=200_000_000,
            include_dashboard=False,
            log_to_driver=False,
        )
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        ray.data.DataContext.get_current().enable_progress_bars = False
        yield ray
        ray.shutdown()


def levels(shape="batch, length"):
    return onnx.parser.parse_model(LEVELS.format(shape=shape))


def operators(visit=lambda x: None):
    ops = argand.Domain("com.acme")

    @ops.op
    def Soften(x: Tensor[np.float32]) -> Tensor[np.float32]:
        visit(x)
        return np.tanh(x)

    return ops


def clips(count):
    """Of three lengths, each starting with its number."""
    random = np.random.default_rng(0)
    return [np.append(n, random.normal(size=20 + n % 3)).astype(np.float32) for n in range(count)]


def assert_as_in_one_process(rows, audio):
    session = argand.InferenceSession(levels(), ops=[operators()])
    assert sorted(row["id"] for row in rows) == list(range(len(audio)))
    for row in rows:
        level, softened = session.run(["level", "softened"], {"audio": audio[row["id"]][None]})
        assert row.keys() == {"id", "level", "softened"}
        np.testing.assert_array_equal(row["softened"], softened[0], strict=True)
        np.testing.assert_allclose(row["level"], level[0], rtol=1e-6)


@pytest.mark.parametrize("killed", [False, True], ids=["healthy", "a worker is killed"])
def test_two_workers_give_the_results_of_one_process(ray, killed, tmp_path):
    from argand.ray import map_model

    def visit(x):
        (tmp_path / f"{os.getpid()}.worker").touch()
        for _ in range(1200):  # Or the first to start might do all the work.
            if len(list(tmp_path.glob("*.worker"))) >= 2:
                break
            time.sleep(0.1)
        if killed and 40 in x[:, 0] and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    audio = clips(96)
    dataset = ray.data.from_items(
        [{"id": n, "audio": x} for n, x in enumerate(audio)], override_num_blocks=12
    )
    scored = map_model(
        dataset, levels(), ops=[operators(visit)], outputs=["level", "softened"], workers=2, batch_size=8
    )
    assert_as_in_one_process(scored.take_all(), audio)
    assert (tmp_path / "killed").exists() == killed
    workers = {int(path.stem) for path in tmp_path.glob("*.worker")}
    assert len(workers) >= 2 if killed else len(workers) == 2
    assert os.getpid() not in workers


def test_the_manuals_script_runs_with_its_own_operators(ray, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/ray.md").read_text("utf-8")
    monkeypatch.setitem(sys.modules, "__main__", script := types.ModuleType("__main__"))
    exec("".join(re.findall(r"^```py(?:thon)?\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)), vars(script))
    assert script.scored.count() == 8


class _InProcess:
    """A dataset of one batch, which runs its worker here."""

    def __init__(self, **batch):
        self.batch = batch

    def map_batches(self, worker, fn_constructor_args, **_):
        self.worker = worker(*fn_constructor_args)
        columns = self.worker(self.batch)
        return [dict(zip(columns, row)) for row in zip(*columns.values())]


@pytest.mark.parametrize("shape", ["batch, length", "1, length", "4, length", "length"])
def test_rows_reach_a_model_in_the_numbers_that_it_takes(ray, shape):
    from argand.ray import map_model

    audio = clips(17)
    dataset = _InProcess(id=np.arange(17), wave=np.fromiter(audio, object))
    arguments = {"ops": [operators()], "columns": {"audio": "wave"}, "outputs": ["level", "softened"]}
    assert_as_in_one_process(map_model(dataset, levels(shape), **arguments), audio)


@pytest.mark.parametrize(("cpus", "asked", "threads"), [(3, 0, 3), (0.5, 0, 1), (4, 2, 2)])
def test_threads_match_a_workers_cpus_unless_the_options_say(ray, cpus, asked, threads):
    from argand.ray import map_model

    dataset, options = _InProcess(audio=np.ones((2, 5), np.float32)), argand.SessionOptions()
    options.intra_op_num_threads = asked
    map_model(
        dataset,
        levels(),
        options,
        ["TorchExecutionProvider"],
        ops=[operators()],
        outputs=["level"],
        cpus=cpus,
    )
    assert dataset.worker._session.get_session_options().intra_op_num_threads == threads
    assert dataset.worker._session.get_providers()[0] == "TorchExecutionProvider"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": {"wave": "audio"}}, r"names 'wave', and the model's inputs are \['audio'\]"),
        ({"columns": {"audio": "wave"}}, "the dataset has no column 'wave'"),
        ({"outputs": ["levels"]}, "no output or inner tensor 'levels'"),
        ({"outputs": ["total"]}, r"'total' has the shape \[\] for 2 rows"),
        ({"outputs": ["level"]}, "'level' would replace the column"),
    ],
)
def test_refusals(ray, arguments, message):
    from argand.ray import map_model

    dataset = _InProcess(audio=np.ones((2, 5), np.float32), level=np.ones(2))
    with pytest.raises(argand.InvalidArgument, match=message):
        map_model(dataset, levels(), ops=[operators()], **arguments)


@pytest.mark.parametrize(
    "inputs",
    [
        "float[b,2] x, float gain",
        "float gain, float[b,2] x",
        "float[b,2] x, float[1,1] gain",
        "float[b,2] x, float[3,1] gain",
        "float[4,2] x, float[1,1] gain",
        "float[1,2] x, float gain",
        "float[2] x, float gain",
        "float[2] x, float[1] gain",
    ],
)
def test_each_row_gets_its_own_value_of_every_input(ray, inputs):
    from argand.ray import map_model

    text = f'<ir_version: 10, opset_import: ["": 21]> g ({inputs}) => (y) {{ y = Mul(x, gain) }}'
    x, gains = np.arange(14, dtype=np.float32).reshape(7, 2), np.float32([[2], [3], [2], [2], [5], [3], [2]])
    dataset = _InProcess(x=x, gain=gains if ",1]" in inputs else gains[:, 0])
    rows = map_model(dataset, onnx.parser.parse_model(text))
    assert [row["y"].tolist() for row in rows] == (x * gains).tolist()
