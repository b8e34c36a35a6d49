"""Programs written out as models, and run on ONNX Runtime."""

import tempfile
from pathlib import Path

import argand
from argand.deploy.check import check
from argand.lift import lift, standard_form
from argand.model import Model, write_model
from argand.model.draft import OPSETS, Draft
from argand.program import Value
from argand.types import dims
from tests.support import ort_session


def stand_in(arrays):
    """A value for an input that holds these arrays in turn. A size that varies is open."""
    sizes = (
        each[0] if len(set(each)) == 1 else dims.Symbol("n" + "_".join(map(str, each)), each[0]).dim
        for each in zip(*(x.shape for x in arrays))
    )
    return Value(arrays[0].dtype, tuple(sizes))


def lifted(program):
    """As a model whose inputs are x0, x1 and so on."""
    d = Draft()
    shapes = [tuple(n if isinstance(n, int) else str(n) for n in x.shape) for x in program.inputs]
    inputs = [d.term(x.dtype, f"x{at}", shapes[at]) for at, x in enumerate(program.inputs)]
    outputs = [d.term(y.dtype, f"y{at}") for at, y in enumerate(program.outputs)]
    for result, output in zip(lift(d, program, inputs), outputs, strict=True):
        d.add("Identity", [result], [output])
    graph = d.scope.graph((x.name for x in inputs), (y.name for y in outputs), "lifted")
    return write_model(standard_form(Model(graph, OPSETS)))


def feeds_of(arrays):
    return {f"x{at}": x for at, x in enumerate(arrays)}


def portable_session(model):
    """ORT's session, with casts around the nodes that it has no kernel for, and whether they lose any."""
    if not check(model, "onnxruntime"):
        return ort_session(model), False
    with tempfile.TemporaryDirectory() as folder:
        report = argand.portable(model, Path(folder, "portable.onnx"), "onnxruntime", verify=False)
        return ort_session(report.path.read_bytes()), "holds less" in str(report)
