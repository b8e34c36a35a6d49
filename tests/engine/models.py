"""Small models whose right answers NumPy gives in a line, and engines for them."""

from functools import partial

import numpy as np
import onnx

import argand
from argand.engine import CpuBackend, Engine
from argand.engine.subject import Subject
from tests.fuzz.draft import bound

WEIGHTS = np.random.default_rng(0).integers(-2, 3, (64, 64)).astype(np.float32)


def parsed(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def engine_of(model, identity="", threads=1):
    return Engine(Subject(bound(model), partial(bound, model)), CpuBackend(threads), identity)


def session_of(model, threads=2):
    return argand.InferenceSession(model, argand.SessionOptions(intra_op_num_threads=threads))


def engine_in(session):
    return session.router.main.work.__self__


def shapes_of(session):
    """The shape of the first input in each of its plans."""
    return [plan.signature[0][1] for plan in engine_in(session).compiled.plans]


def layers(weights=WEIGHTS):
    """From 16 rows or so, its products are shared among threads."""
    text = "g (float[N, 64] x) => (float[N, 64] y) { a = MatMul (x, w)  b = Relu (a)  y = MatMul (b, w) }"
    return parsed(text, w=weights)


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, (count, 64)).astype(np.float32)


def through_layers(x, weights=WEIGHTS):
    """Exact, as the numbers are small and whole. It avoids BLAS, whose threads the tests would count."""
    return np.einsum("ij,jk", np.maximum(np.einsum("ij,jk", x, weights), 0), weights)


def turning():
    """A loop of `turns`, which leaves `x` as it is."""
    return parsed("""g (int64 turns, float[N, 64] x) => (float[N, 64] y) {
        y = Loop (turns, "", x) <body = b (int64 i, bool go, float[N, 64] s) => (bool on, float[N, 64] t) {
            on = Identity (go)  a = Transpose (s)  m = ReduceMax (a)  t = Min (s, m)
        }>
    }""")
