"""Finding state in other people's files, and writing it down."""

import runpy

import numpy as np
import onnx
import pytest

import argand
from argand.model.signature import METADATA_KEY
from tests.session.models import X, on_ort, opened, parsed
from tests.support import assert_close


def model_of(inputs, outputs):
    """Each output is computed from the input in its place. A name may end in a size, as `h:3` does."""
    sides = [[(*name.split(":"), 2)[:2] for name in side.split()] for side in (inputs, outputs)]
    taken, given = (", ".join(f'float[{size}] "{name}"' for name, size in side) for side in sides)
    nodes = " ".join(f'"{made}" = Neg("{read}")' for (read, _), (made, _) in zip(*sides))
    return f"g ({taken}) => ({given}) {{ {nodes} }}"


@pytest.mark.parametrize(
    ("inputs", "outputs", "pairs"),
    [
        ("input state", "output stateN", {"state": "stateN"}),
        ("x h0 c0", "y hn cn", {"h0": "hn", "c0": "cn"}),
        ("x h c", "y new_c new_h", {"h": "new_h", "c": "new_c"}),
        ("audio_in cache_in:3", "audio_out cache_out:3", {"cache_in": "cache_out"}),
        ("x r1i:3 r2i:4", "y r1o:3 r2o:4", {"r1i": "r1o", "r2i": "r2o"}),
        (
            "x states_1 states_2",
            "y out_states_1 out_states_2",
            {f"states_{n}": f"out_states_{n}" for n in "12"},
        ),
        ("ids past_key_values.0.key", "logits present.0.key", {"past_key_values.0.key": "present.0.key"}),
        ("x in_n_layer_cache", "y out_n_layer_cache", {"in_n_layer_cache": "out_n_layer_cache"}),
        ("x past_h", "y past_h_out", {"past_h": "past_h_out"}),
        ("x state.h", "y next_state.h", {"state.h": "next_state.h"}),
    ],
)
def test_names_find_pairs(inputs, outputs, pairs):
    assert opened(model_of(inputs, outputs)).stream().pairs == pairs


@pytest.mark.parametrize(
    ("inputs", "outputs", "state", "message"),
    [
        ("x a:3", "y b:3", None, r"do not say which outputs are state(.|\n)*stream\({'a': 'b'}\)"),
        ("audio_in", "audio_out", None, "has no state.*argand.streamable"),
        ("near far", "clean", None, "has no state.*argand.streamable"),
        ("input_1 input_2", "output_1 output_2", None, "do not say which"),
        ("x:1 h:3", "y:5 h_next:4", None, "has no state"),
        ("x h a", "y h_next new_h", None, "do not settle whether 'h' is state"),
        ("x:3 h c", "y:3 h_next 116", None, r"whether 'c' is state(.|\n)*{'h': 'h_next', 'c': '116'}"),
        ("x a", "y b", {"b": "a"}, "wrong way round"),
        ("x a", "y b:3", {"a": "b"}, r"output 'b', float32\[3\], cannot feed input 'a'"),
        ("x a", "y b", ["a", "b"], "`state` maps inputs to the outputs"),
    ],
)
def test_doubt_is_an_error_with_advice(inputs, outputs, state, message):
    with pytest.raises(argand.InvalidArgument, match=message):
        opened(model_of(inputs, outputs)).stream(state)


def test_a_path_pairs_all_below_it():
    stream = opened(model_of("x a.h a.c", "y b.h b.c")).stream({"a": "b"})
    assert stream.pairs == {"a.h": "b.h", "a.c": "b.c"}


BRANCHING = """g (float[2] x, float[2] a, float[2] b, bool go) => (float[2] y, float[2] c, float[2] d) {
    "s.0" = Add(x, a) c = Neg("s.0") d = Abs(b)
    y = If(go) <then_branch = t () => (float[2] p) { p = Mul("s.0", b) },
                else_branch = e () => (float[2] q) { q = Neg(a) }>
}"""


def test_annotate_renames_through_subgraphs_and_around_inner_names(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(parsed(BRANCHING, author="someone"), path)
    argand.annotate(path, path, names={"a": "s.0", "b": "s.1", "c": "t.0", "d": "t.1"}, state={"s": "t"})
    argand.annotate(path, path, names={"x": "signal"})
    session = argand.InferenceSession(path)
    assert session.stream().pairs == {"s.0": "t.0", "s.1": "t.1"}
    assert session.get_modelmeta().custom_metadata_map.keys() == {"author", METADATA_KEY}
    for go in (np.array(True), np.array(False)):
        y, c, d = on_ort(BRANCHING).run(None, {"x": X[0], "a": X[1], "b": X[2], "go": go})
        assert_close(on_ort(path).run(None, {"signal": X[0], "s.0": X[1], "s.1": X[2], "go": go}), [y, c, d])
        assert_close(session(signal=X[0], s=[X[1], X[2]], go=go), (y, [c, d]))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"q": "r"}, "'q' is neither an input"),
        ({"a": "x"}, "two inputs or outputs would be called 'x'"),
        ({"a": "s."}, "cannot be called"),
        ({"a": "x.h"}, "take for a container"),
    ],
)
def test_annotate_refuses_and_writes_nothing(names, message, tmp_path):
    with pytest.raises(argand.InvalidArgument, match=message):
        argand.annotate(parsed(BRANCHING), tmp_path / "m.onnx", names=names)
    assert not any(tmp_path.iterdir())


@pytest.fixture(scope="module")
def flattened(tmp_path_factory):
    """The policy of the example as PyTorch's older exporter writes it, under the names that its user got."""
    import torch

    from benchmarks.workloads import WORKLOADS

    module, (obs, state) = WORKLOADS["lstm_policy"]()
    path = tmp_path_factory.mktemp("flattened") / "policy.onnx"
    names = {"input_names": ["obs", "hidden"], "output_names": ["logits", "hidden"]}
    with pytest.warns(Warning):
        torch.onnx.export(module, (obs, state, {}), path, dynamo=False, **names)
    model = onnx.load(path)
    numbered = {
        model.graph.input[2].name: "2",
        model.graph.output[2].name: "116",
    }  # Each release has its own.
    for value in (*model.graph.input, *model.graph.output):
        value.name = numbered.get(value.name, value.name)
    for names in (side for node in model.graph.node for side in (node.input, node.output)):
        names[:] = [numbered.get(name, name) for name in names]
    onnx.save(model, path)
    return module, path


@pytest.mark.slow
def test_a_flattened_dict_is_explained_and_then_streams(flattened, tmp_path):
    import torch

    module, path = flattened
    session, pairs = argand.InferenceSession(path), {"hidden.1": "hidden", "2": "116"}
    state = {key: torch.zeros(1, 3, 128) for key in "hc"}
    observations = torch.randn(50, 1, 22, generator=torch.Generator().manual_seed(0))
    for attempt in (
        lambda: session.run(None, {"obs": observations[0], "hidden": state}),
        lambda: session.run(None, {"obs": observations[0], "state": state}),
        lambda: session(observations[0], state),
    ):
        with pytest.raises(argand.InvalidArgument, match=r"'obs' .*'hidden\.1' .*'2' .*flattened"):
            attempt()
    with pytest.raises(argand.InvalidArgument) as refusal:
        session.stream()
    assert f"session.stream({pairs})" in str(refusal.value)

    names = {"hidden.1": "state.h", "2": "state.c", "hidden": "next_state.h", "116": "next_state.c"}
    argand.annotate(path, tmp_path / "named.onnx", names=names, state=pairs)
    named = argand.InferenceSession(tmp_path / "named.onnx")
    streams = session.stream(pairs), named.stream()
    for obs in observations:
        called, _ = named(obs, state)
        with torch.no_grad():
            logits, state = module(obs, state)
        assert_close([called, *(stream(obs) for stream in streams)], [logits.numpy()] * 3, 1e-4)


@pytest.mark.slow
def test_the_example(pytestconfig, capsys):
    runpy.run_path(str(pytestconfig.rootpath / "examples" / "recurrent_state.py"), run_name="__main__")
    assert "session.stream({'hidden.1': 'hidden', " in capsys.readouterr().out
