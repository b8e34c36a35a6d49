"""Graphs around the operators of `features.cc`."""

import onnx.parser

IN_A_LOOP = """
g (float[n] x, int64 turns) => (float[n] y, int64[k] counts) {
    y, counts = Loop (turns, "", x) <
      body = body (int64 i, bool go, float[n] v) => (bool on, float[n] w, int64 c) {
        on = Identity (go)
        negated = test.Negate (v)
        w = Add (negated, negated)
        kept, c = test.Positives (w)
    }>
}"""


def parsed(text):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18, "test": 1]> {text}')
