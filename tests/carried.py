"""Models whose state is large enough to be updated in place, each with a maker of its steps' data."""

import numpy as np
import onnx.parser
from onnx import numpy_helper

from tests.support import ort_session

rng = np.random.default_rng(0)


def model(text, **constants):
    made = onnx.parser.parse_model(f'<ir_version: 11, opset_import: ["": 24]>\n{text}')
    made.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()
    )
    return made


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def length(step):
    """Mostly short, and now and then longer than any history."""
    return [5, 1, 64, 200, 5, 37, 700][step % 7]


def history(shape, axis, kind="float"):
    """A delay line whose reader sums each place with the one a history before it."""
    kept, sizes = shape[axis], ", ".join(map(str, shape))
    block = ", ".join("n" if at == axis else str(size) for at, size in enumerate(shape))
    text = f"""g ({kind}[{block}] x, {kind}[{sizes}] h) => ({kind}[{block}] y, {kind}[{sizes}] h_next) {{
        whole = Concat<axis = {axis}>(h, x)  h_next = Slice(whole, back, end, axis)
        delayed = Slice(whole, zero, back, axis)  y = Add(x, delayed)
    }}"""
    dtype = {"float": np.float32, "double": np.float64}[kind]
    return (
        model(text, back=[-kept], end=[1 << 62], zero=[0], axis=[axis]),
        lambda step: {"x": normal(*shape[:axis], length(step), *shape[axis + 1 :], dtype=dtype)},
    )


ROW = """g (float[1, 64] x, int64[1, 1] at, int64[2] read, float[128, 64] h)
=> (float[2, 64] y, float[128, 64] h_next)"""


def row(step):
    return {"x": normal(1, 64), "at": np.array([[step * 7 % 10 - 3]]), "read": np.array([step % 10 - 3, 5])}


CASES = {
    "time first": history((512, 9), 0),
    "time last": history((2, 5, 512), 2),
    "time between": history((3, 300, 4), 1, "double"),
    "dilated": (
        model(
            """g (float[1, 16, n] x, float[1, 16, 512] h) => (float[1, 16, n] y, float[1, 16, 512] h_next) {
                bent = Tanh(x)  whole = Concat<axis = 2>(h, bent)  h_next = Slice(whole, back, end, axis)
                y = Conv<dilations = [256]>(whole, w)
            }""",
            **{"back": [-512], "end": [1 << 62], "axis": [2], "w": normal(16, 16, 3)},
        ),
        lambda step: {"x": normal(1, 16, length(step))},
    ),
    "shifted first": (
        model(
            """g (float[40, 3] x, float[40, 128] h) => (float[40, 1] y, float[40, 128] h_next) {
                rest = Slice(h, three, end, axis)  h_next = Concat<axis = 1>(rest, x)  y = MatMul(h, w)
            }""",
            **{"three": [3], "end": [128], "axis": [1], "w": normal(128, 1)},
        ),
        lambda step: {"x": normal(40, 3)},
    ),
    "growing": (
        model("""g (float[2, n, 8] x, float[2, past, 8] h) => (float[1, 1, 1] y, float[2, ?, 8] h_next) {
            h_next = Concat<axis = 1>(h, x)  y = ReduceL1(h_next)
        }"""),
        lambda step: {"x": normal(2, length(step), 8)},
    ),
    "row": (model(ROW + "{ h_next = ScatterND(h, at, x)  y = Gather(h_next, read) }"), row),
    "row read before": (model(ROW + "{ h_next = ScatterND(h, at, x)  y = Gather(h, read) }"), row),
    "rows added": (
        model(
            ROW
            + """{ first = ScatterND<reduction = "add">(h, at, x)  between = Gather(first, read)
                h_next = ScatterND<reduction = "add">(first, places, between)  y = Gather(h_next, read) }""",
            places=[[4], [4]],
        ),
        row,
    ),
    "fixed row": (
        model(
            ROW + "{ old = GatherND(h, five)  sum = Add(old, x)  h_next = ScatterND(h, five, sum)"
            "  y = Gather(h_next, read) }",
            five=[[5]],
        ),
        row,
    ),
    "column": (
        model("""g (float[1, 64] x, int64[1, 1] at, int64[2] read, float[64, 128] h)
        => (float[64, 2] y, float[64, 128] h_next) {
            turned = Transpose(h)  written = ScatterND(turned, at, x)  h_next = Transpose(written)
            y = Gather<axis = 1>(h_next, read)
        }"""),
        row,
    ),
}

NOT_IN_PLACE = {
    "turned for good": (
        model("""g (float[1, 64] x, int64[1, 1] at, int64[2] read, float[64, 64] h)
        => (float[2, 64] y, float[64, 64] h_next) {
            written = ScatterND(h, at, x)  h_next = Transpose(written)  y = Gather(h_next, read)
        }"""),
        row,
    ),
    "old and new read whole": (
        model(ROW + "{ h_next = ScatterND(h, at, x)  change = Sub(h_next, h)  y = Gather(change, read) }"),
        row,
    ),
    "end cut off": (
        model(
            """g (float[3, 40] x, float[128, 40] h) => (float[3, 40] y, float[128, 40] h_next) {
                front = Slice(h, zero, most)  h_next = Concat<axis = 0>(front, x)  y = Slice(h, most, end)
            }""",
            **{"zero": [0], "most": [125], "end": [128]},
        ),
        lambda step: {"x": normal(3, 40)},
    ),
}


def on_ort(case, steps):
    """For each step, its data, its output `y`, and the state after it, which is carried by hand."""
    made, data = case
    session = ort_session(made)
    declared = session.get_inputs()[-1]
    dtype = np.float64 if "double" in declared.type else np.float32
    state = np.zeros([size if isinstance(size, int) else 0 for size in declared.shape], dtype)
    for step in range(steps):
        y, state = session.run(None, (feeds := data(step)) | {"h": state})
        yield feeds, y, state
