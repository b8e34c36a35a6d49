"""The fourteen workloads export as written, and their files agree with PyTorch on Argand and on stock ORT."""

import onnx
import onnxruntime
import pytest

from tests.exported import NAMES, TOLERANCE
from tests.support import assert_close, compiled

pytestmark = pytest.mark.slow

every_name = pytest.mark.parametrize("name", NAMES)
fixed_and_dynamic = pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])


def test_every_workload_is_listed():
    from benchmarks.workloads import WORKLOADS

    assert tuple(WORKLOADS) == NAMES


@fixed_and_dynamic
@every_name
def test_argand_agrees_with_pytorch(workload, name, dynamic):
    file = workload(name, dynamic)
    assert_close(compiled(str(file.path), file.feeds), file.expected, TOLERANCE)


@fixed_and_dynamic
@every_name
def test_ort_with_default_options_agrees_with_pytorch(workload, name, dynamic):
    file = workload(name, dynamic)
    assert_close(onnxruntime.InferenceSession(file.path).run(None, file.feeds), file.expected, TOLERANCE)


@fixed_and_dynamic
@every_name
def test_the_file_is_standard_onnx(workload, name, dynamic):
    model = onnx.load(workload(name, dynamic).path)
    onnx.checker.check_model(model, full_check=True)
    assert {opset.domain: opset.version for opset in model.opset_import}[""] == 18


@every_name
def test_every_dynamic_axis_is_run_at_another_size(workload, name):
    example, other = workload(name), workload(name, dynamic=True)
    changes = [
        (bool(dim.dim_param), before != after)
        for value in onnx.load(other.path).graph.input
        for dim, before, after in zip(
            value.type.tensor_type.shape.dim, example.feeds[value.name].shape, other.feeds[value.name].shape
        )
    ]
    assert (True, True) in changes
    assert all(dynamic == changed for dynamic, changed in changes)
