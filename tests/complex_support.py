"""Models with complex values or `ai.argand` nodes, and the three ways in which they run."""

import numpy as np
from onnx import helper

from argand.lift import standard_form
from argand.model import read_model, write_model
from tests.support import make_model, on_ort

DOMAINS = {"": "", "own": "ai.argand", "microsoft": "com.microsoft"}


def real(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def cplx(*shape, dtype=np.complex64, seed=0):
    return np.asarray(real(*shape, seed=seed + 100) + 1j * real(*shape, seed=seed + 200), dtype)


class Sheet:
    """Many small cases in one model, because each model costs a compilation."""

    def __init__(self):
        self.nodes, self.feeds, self.constants, self.outputs = [], {}, {}, []

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = np.asarray(array)
        return name

    def feed(self, array):
        self.feeds[name := f"x{len(self.feeds)}"] = np.asarray(array)
        return name

    def node(self, op, *inputs, outputs=1, **attributes):
        """An array is fed, a list is a constant, and a string names a value. See `DOMAINS` for prefixes."""
        names = [
            x if isinstance(x, str) else self.constant(x) if isinstance(x, list | int) else self.feed(x)
            for x in inputs
        ]
        results = [f"{op}{len(self.nodes)}.{at}" for at in range(outputs)]
        prefix, _, op = op.rpartition(".")
        self.nodes.append(helper.make_node(op, names, results, domain=DOMAINS[prefix], **attributes))
        return results[0] if outputs == 1 else results

    def case(self, op, *inputs, outputs=1, **attributes):
        results = self.node(op, *inputs, outputs=outputs, **attributes)
        self.outputs += [results] if outputs == 1 else results
        return self

    def parts(self, z):
        return self.node("own.Real", z), self.node("own.Imag", z)

    def model(self, dynamic=False, opset=18):
        domains = {
            node.domain: 2 if node.domain == DOMAINS["own"] else 1 for node in self.nodes if node.domain
        }
        return make_model(self.nodes, self.feeds, self.outputs, self.constants, opset, dynamic, domains)


def plain(model):
    return write_model(standard_form(read_model(model.SerializeToString())))


def paired(array):
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def plain_on_ort(model, feeds):
    """ORT's outputs for the standard form, in which a complex number is a last axis of 2."""
    return on_ort(plain(model), {name: paired(array) for name, array in feeds.items()})
