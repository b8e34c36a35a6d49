"""Control flow, sequences and text, against ONNX Runtime."""

import threading

import numpy as np
import pytest
from onnx import parser

import argand
from tests.ops.oracle import assert_same, case, check, floats, integers, on_both_engines, run, strings
from tests.support import interpreted, on_ort


def model_of(text, opset=18):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}')


COUNTED = """g (int64 n, float[N] x) => (float[N] y, float[T, N] ys) {
    y, ys = Loop (n, "", x) <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] w, float[N] s) {
        d = Identity (c)  f = Cast <to = 1> (i)  s = Mul (v, f)  w = Add (s, x) }> }"""
WHILE = """g (bool go, float x) => (float y) {
    y = Loop ("", go, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
        w = Add (v, v)  limit = Constant <value_float = 100.0> ()  d = Less (w, limit) }> }"""
GROWING = """g (int64 n, float[N] x) => (float[M] y) {
    y = Loop (n, "", x) <body = b (int64 i, bool c, float[K] v) => (bool d, float[L] w) {
        d = Identity (c)  w = Concat <axis = 0> (v, x) }> }"""
BRANCHES = """g (bool c, float[N] x) => (float[M] y) {
    y = If (c) <then_branch = t () => (float[M] a) { a = Concat <axis = 0> (x, x) },
                else_branch = e () => (float[N] b) { b = Neg (x) }> }"""
SCAN = """g (float[2] h, float[2, T] x) => (float[2] last, float[2, T] ys) {
    last, ys = Scan (h, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] s, float[2] v) => (float[2] t, float[2] y) { t = Add (s, v)  y = Mul (s, v) }> }"""
BATCHED_SCAN = """g (int64[2] n, float[2, 1] h, float[2, 3, 1] x) => (float[2, 1] last, float[2, 3, 1] ys) {
    last, ys = Scan (n, h, x) <num_scan_inputs = 1, directions = [1],
        body = b (float[1] s, float[1] v) => (float[1] t, float[1] y) { t = Add (s, v)  y = Mul (s, v) }> }"""
CHUNKS = """g (float[N, 5] x) => (float[N, M] y, int64 n)
    <int64 two = {2}, int64 back = {-1}, int64 first = {0}> {
    parts = SplitToSequence <axis = 1> (x, two)  last = SequenceAt (parts, back)
    fewer = SequenceErase (parts)  turned = SequenceInsert (fewer, last, first)
    y = ConcatFromSequence <axis = 1> (turned)  n = SequenceLength (fewer) }"""
ROWS = """g (float[N, 2] x) => (seq(float[2]) ys) {
    rows = SplitToSequence <keepdims = 0> (x)
    ys = SequenceMap (rows) <body = b (float[2] row) => (float[2] y) { y = Neg (row) }> }"""
COLLECTED = """g (int64 n, float[2] x) => (float[N, 2] y) {
    none = SequenceEmpty ()
    all = Loop (n, "", none) <body = b (int64 i, bool c, seq(float[2]) s) => (bool d, seq(float[2]) t) {
        d = Identity (c)  t = SequenceInsert (s, x) }>
    y = ConcatFromSequence <axis = 0, new_axis = 1> (all) }"""


@on_both_engines
@pytest.mark.parametrize(
    ("text", "inputs", "native"),
    [
        pytest.param(COUNTED, [4, floats(3)], True, id="counted"),
        pytest.param(COUNTED.replace("N", "3"), [0, floats(3)], True, id="no turns"),
        pytest.param(WHILE, [True, np.float32(3)], True, id="while"),
        pytest.param(WHILE, [False, np.float32(3)], True, id="never"),
        pytest.param(GROWING, [3, floats(2)], True, id="growing"),
        pytest.param(BRANCHES, [True, floats(3)], True, id="then"),
        pytest.param(BRANCHES, [False, floats(3)], True, id="else"),
        pytest.param(SCAN, [floats(2), floats(2, 5)], True, id="scan"),
        pytest.param(BATCHED_SCAN, [[3, 2], floats(2, 1), floats(2, 3, 1)], False, id="batched scan"),
        pytest.param(CHUNKS, [floats(3, 5)], True, id="chunks"),
        pytest.param(ROWS, [floats(3, 2)], False, id="rows"),
        pytest.param(COLLECTED, [3, floats(2)], False, id="collected"),
    ],
)
def test_graphs_agree_with_ort(engine, text, inputs, native):
    model = model_of(text, 8 if text == BATCHED_SCAN else 18)
    feeds = {value.name: np.asarray(array) for value, array in zip(model.graph.input, inputs)}
    assert_same(run(engine, model, feeds, native), on_ort(model, feeds))


def test_an_endless_loop_can_be_stopped():
    options, run_options = argand.SessionOptions(), argand.RunOptions()
    options.graph_optimization_level = argand.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = argand.InferenceSession(model_of(WHILE), options)
    threading.Timer(0.05, setattr, (run_options, "terminate", True)).start()
    with pytest.raises(RuntimeError, match="terminate"):
        session.run(None, {"go": np.array(True), "x": np.array(0, np.float32)}, run_options)


def test_a_position_past_a_sequence_is_refused():
    with pytest.raises(ValueError, match="position -4 is out of range for a sequence of 3"):
        interpreted(model_of(CHUNKS.replace("{-1}", "{-4}")), {"x": floats(3, 5)})


def ngrams(x, pool, mode, shortest=1, skips=0):
    counts = {
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [3, 0, 4, 1, 2],
        "weights": [1.0, 2.0, 3.0, 4.0, 5.0],
    }
    lengths = {"min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": skips}
    return case("TfIdfVectorizer", x, mode=mode, **pool, **counts, **lengths)


POOL = [0, 1, 0, 1, 2, 2, 1, 0, 2]
TOKENS = integers(3, 40, dtype=np.int64, low=0, high=4)
TEXTS = strings(" a  b c ", "", "d,,e", "Ünï")


@pytest.mark.parametrize(
    "listed",
    [
        ngrams(TOKENS, {"pool_int64s": POOL}, "TF", skips=2),
        ngrams(TOKENS[0], {"pool_int64s": POOL}, "IDF", shortest=2),
        ngrams(TOKENS[:, :1], {"pool_int64s": POOL}, "TF", skips=5),
        ngrams(TOKENS.astype(str).astype(object), {"pool_strings": list(map(str, POOL))}, "TFIDF"),
        case("StringSplit", TEXTS, outputs=2, maxsplit=1),
        case("StringSplit", TEXTS, outputs=2, delimiter=","),
        case("StringConcat", TEXTS, strings(["x"], ["y"])),
        case("RegexFullMatch", TEXTS, pattern=r"[[:alpha:],]+|\w*"),
    ],
)
def test_text_agrees_with_ort(listed):
    check("interpreted", listed)
