"""Models that ONNX Runtime's optimisers and quantisers have been through give what they give on it."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import parser
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from benchmarks.models import MODELS
from tests.ops.oracle import floats, run
from tests.support import assert_close, on_ort

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def optimised(source, target, feeds, level="ORT_ENABLE_EXTENDED"):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    onnxruntime.InferenceSession(source, options)


def fused(source, target, feeds):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert", 12, 384, opt_level=0).save_model_to_file(str(target))


def dynamic(source, target, feeds):
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, target, reduce_range=True, extra_options=options)


def static(form, **options):
    def quantise(source, target, feeds):
        class Reader(quantization.CalibrationDataReader):
            samples = iter([feeds])

            def get_next(self):
                return next(self.samples, None)

        # Without VNNI, ORT's products saturate on weights of eight bits.
        kinds = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8, "reduce_range": True}
        quantization.quantize_static(source, target, Reader(), form, **kinds, **options)

    return quantise


def after(tools, source, feeds, folder):
    """The last file that the tools make, and the operators in it."""
    for at, tool in enumerate(tools):
        tool(source, target := folder / f"{at}.onnx", feeds)
        source = target
    return str(source), {node.op_type for node in onnx.load(source).graph.node}


def distance(left, right):
    return np.linalg.norm(left - right) / np.linalg.norm(right)


@pytest.mark.parametrize(
    ("tool", "marks"),
    [(optimised, {"BiasGelu", "FusedMatMul"}), (fused, {"Attention", "SkipLayerNormalization"})],
)
def test_optimised_minilm(model_path, tmp_path, tool, marks):
    feeds = MODELS["minilm"].feeds(length=24)
    path, operators = after([tool], model_path("minilm"), feeds, tmp_path)
    assert marks <= operators
    for engine in ("interpreted", "compiled"):
        assert_close(run(engine, path, feeds), on_ort(path, feeds), 1e-4)


@pytest.mark.parametrize(
    ("tools", "marks"),
    [
        pytest.param([dynamic], {"MatMulInteger"}, id="dynamic"),
        pytest.param(
            [dynamic, optimised], {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}, id="dynamic, optimised"
        ),
        pytest.param([fused, dynamic], {"QAttention"}, id="fused, dynamic"),
        pytest.param(
            [static(QuantFormat.QOperator, op_types_to_quantize=["MatMul"])],
            {"QLinearMatMul"},
            id="operators",
        ),
        pytest.param(
            [static(QuantFormat.QDQ, op_types_to_quantize=["MatMul"])], {"QuantizeLinear"}, id="QDQ"
        ),
    ],
)
def test_quantised_minilm(model_path, tmp_path, tools, marks):
    """A tie that rounds the other way spreads through the layers: quantisation's own error is the scale."""
    feeds = MODELS["minilm"].feeds(length=24)
    path, operators = after(tools, model_path("minilm"), feeds, tmp_path)
    assert marks <= operators
    exact, expected = (on_ort(str(file), feeds)[0] for file in (model_path("minilm"), path))
    for engine in ("interpreted", "compiled"):
        actual = run(engine, path, feeds)[0]
        assert distance(actual, expected) < distance(expected, exact)


CNN = """<ir_version: 8, opset_import: ["": 13]> g (float[1, 3, 12, 12] x) => (float[1, 5] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)  b = Relu (a)  c = MaxPool <kernel_shape = [2, 2]> (b)
    d = Conv <pads = [1, 1, 1, 1]> (c, w2)  e = Add (d, c)  f = Sigmoid (e)  h = Mul (e, f)  i = LeakyRelu (h)
    j = Concat <axis = 1> (i, c)  k = AveragePool <kernel_shape = [3, 3]> (j)  l = GlobalAveragePool (k)
    m = Flatten (l)  n = Gemm (m, w3, b3)  y = Softmax (n) }"""


def fully_optimised(source, target, feeds):
    optimised(source, target, feeds, "ORT_ENABLE_ALL")


@pytest.mark.parametrize(
    ("tools", "marks"),
    [
        ([optimised], {"FusedConv"}),
        ([dynamic], {"ConvInteger"}),
        ([static(QuantFormat.QOperator, per_channel=True)], {"QLinearConv", "QLinearSoftmax", "QGemm"}),
        ([static(QuantFormat.QDQ), fully_optimised], {"QLinearConv", "QLinearAdd", "NhwcMaxPool"}),
    ],
)
def test_convolutional_network(tmp_path, tools, marks):
    model, feeds = parser.parse_model(CNN), {"x": floats(1, 3, 12, 12)}
    shapes = {"w1": (32, 3, 3, 3), "b1": (32,), "w2": (32, 32, 3, 3), "w3": (64, 5), "b3": (5,)}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(floats(*shape) / 9, name) for name, shape in shapes.items()
    )
    onnx.save(model, tmp_path / "float.onnx")
    path, operators = after(tools, tmp_path / "float.onnx", feeds, tmp_path)
    assert marks <= operators
    for engine in ("interpreted", "compiled"):
        np.testing.assert_allclose(run(engine, path, feeds), on_ort(path, feeds), atol=0.01)
