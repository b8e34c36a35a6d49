"""The backend suite's cases of one node, in every dtype and at every version that the schemas allow."""

import functools
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
from onnx import defs

from argand.types import dtypes
from tests.conformance.suite import as_value, cases
from tests.support import assert_close, compiled, interpreted, make_model, on_ort

BY_ONNX_NAME = {f"tensor({dtypes.onnx_name(dtype)})": dtype for dtype in dtypes.ALL}
NEWEST_ON_ORT = 23

# The attributes of these cases tie them to some dtypes, or the schema allows strings in a sum.
TIED = {"BitCast", "LabelEncoder", "TfIdfVectorizer", "Unpack"}
ARITHMETIC = {"Col2Im", "GridSample"}

UNLIKE_ORT = {
    "AveragePool": "ORT leaves dilations out of SAME padding",
    "Bernoulli": "it is random",
    "Cast": "ORT gives float8 as bytes",
    "Dropout": "it is random",
    "MeanVarianceNormalization": "ORT divides by a variance of zero",
    "ScatterElements": "ORT takes a reduction that it does not know for none",
    "ScatterND": "likewise",
    "SoftmaxCrossEntropyLoss": "ORT rounds small logarithms to zero",
}


@dataclass(frozen=True)
class Example:
    node: onnx.NodeProto
    feeds: dict
    version: int

    def model(self, version, feeds):
        outputs, domains = filter(None, self.node.output), {self.node.domain: version}
        return make_model([self.node], feeds, outputs, domains=domains)


@functools.cache
def examples():
    """By operator, the cases that are one node on tensors, with the fewest attributes first."""
    found = defaultdict(list)
    for case in cases().values():
        (node, *others), inputs = case.model.graph.node, as_value(list(case.data[0][0]))
        plain = not others and not any(attribute.HasField("g") for attribute in node.attribute)
        if plain and inputs and all(isinstance(x, np.ndarray) for x in inputs):
            feeds = {each.name: x for each, x in zip(case.model.graph.input, inputs)}
            version = max(each.version for each in case.model.opset_import if each.domain == node.domain)
            if defs.has(node.op_type, version, node.domain) and set(node.input) <= {"", *feeds}:
                found[node.op_type].append(Example(node, feeds, version))
    return {op: sorted(found[op], key=lambda each: (-each.version, len(each.node.attribute))) for op in found}


def retypings(example):
    """The feeds, with those of one type variable at a time in each dtype that it allows."""
    node, feeds = example.node, example.feeds
    schema = defs.get_schema(node.op_type, example.version, node.domain)
    formal = {name: schema.inputs[min(at, len(schema.inputs) - 1)] for at, name in enumerate(node.input)}
    for constraint in schema.type_constraints:
        names = [name for name in feeds if formal[name].type_str == constraint.type_param_str]
        for allowed in BY_ONNX_NAME.keys() & constraint.allowed_type_strs if names else ():
            if allowed != "tensor(string)" or node.op_type not in ARITHMETIC:
                yield feeds | {name: converted(feeds[name], BY_ONNX_NAME[allowed]) for name in names}


def converted(x, dtype):
    if x.dtype == dtype:
        return x
    numbers = np.ones(x.shape) if x.dtype == object else x.astype(np.float64)
    with np.errstate(all="ignore"):
        if dtype == dtypes.STRING:
            return numbers.astype(int).astype(str).astype(object)
        if dtypes.is_integer(dtype) and not dtypes.is_integer(x.dtype):
            numbers = np.ceil(abs(numbers)) % 3 + 1
        return numbers.astype(dtype)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", sorted(examples().keys() - TIED))
def test_every_dtype_gives_the_dtypes_that_onnx_infers(op):
    example = examples()[op][0]
    for feeds in retypings(example):
        model = example.model(example.version, feeds)
        inferred = onnx.shape_inference.infer_shapes(model).graph.output
        for declared, output in zip(inferred, interpreted(model, feeds), strict=True):
            if code := declared.type.tensor_type.elem_type:
                assert output.dtype == dtypes.from_onnx(code)


def older_versions(example):
    """From opset 7 on, the first opset of each earlier version of the operator."""
    node = example.node
    opsets = range(1 if node.domain else 7, min(example.version, NEWEST_ON_ORT + 1))
    schemas = [
        defs.get_schema(node.op_type, at, node.domain)
        for at in opsets
        if defs.has(node.op_type, at, node.domain)
    ]
    return sorted({max(schema.since_version, opsets.start) for schema in schemas})


@pytest.mark.slow
@pytest.mark.parametrize(
    "run", [interpreted, functools.partial(compiled, native=False)], ids=["interpreter", "compiler"]
)
def test_older_versions_agree_with_ort(run):
    compared = set()
    for example in (each for op, listed in examples().items() if op not in UNLIKE_ORT for each in listed):
        for version in older_versions(example):
            model = example.model(version, example.feeds)
            try:
                expected = on_ort(model, example.feeds)
            except Exception:  # The node is not valid at that version, or ORT has no kernel for it.
                continue
            try:
                assert_close(run(model, example.feeds), expected, 2e-3)
            except Exception as error:
                error.add_note(f"At version {version}: {onnx.printer.to_text(example.node)}")
                raise
            compared.add((example.node.op_type, version))
    assert len(compared) > 200, len(compared)
    assert {("Softmax", 7), ("Softmax", 11), ("Slice", 10), ("Clip", 11)} <= compared
