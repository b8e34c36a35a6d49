"""Portable files, run on real releases and compared with the NumPy kernels on the original."""

import numpy as np
import onnx
import pytest

import argand
from argand.deploy.check import check
from argand.deploy.portable import rules
from tests.complex_support import paired
from tests.deploy.cases import FAULTY, MAIN, OPS, Case, of, parse
from tests.ops.own.test_own_operators import FAMILIES, sheet_of
from tests.support import assert_close, interpreted

pytestmark = pytest.mark.filterwarnings("ignore:.*int32 indices", "ignore:ONNX Runtime .* is not known")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "portable.onnx"


def assert_runs_alike(ort, path, case, tolerance=1e-5, ops=(), **sizes):
    feeds = case.feeds(**sizes)
    attempt = ort.attempt(path, {name: paired(array) for name, array in feeds.items()})
    assert not attempt.stage, attempt.error
    expected = interpreted(case.model, feeds, ops=ops)
    is_half = expected[0].dtype == np.float16
    assert_close(attempt.outputs, list(map(paired, expected)), 2e-3 if is_half else tolerance)


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize("case", FAULTY.values(), ids=FAULTY)
def test_a_faulty_model_runs_once_it_is_portable(case, ort, path):
    report = argand.portable(case.model, path, f"onnxruntime=={ort.version}")
    assert report.difference < 1e-3
    assert check(path, ort.version) == []
    assert_runs_alike(ort, path, case)


@pytest.mark.parametrize("family", FAMILIES)
def test_standard_bodies_run_on_each_release(family, ort, path):
    sheet = sheet_of(family, np.float32)
    argand.portable(sheet.model(dynamic=True), path, ort.version, verify=False)
    attempt = ort.attempt(path, sheet.feeds)
    assert not attempt.stage, attempt.error
    assert_close(attempt.outputs, interpreted(sheet.model(), sheet.feeds))


TRANSFORMS = {
    "DFT": "p = Unsqueeze(x, last) y = DFT<axis = 1, onesided = 1>(p)",
    "inverse DFT": "p = Unsqueeze(x, last) q = Concat<axis = -1>(p, p) y = DFT<axis = -3, inverse = 1>(q)",
    "round trip": "s = com.microsoft.Rfft<signal_ndim = 3, normalized = 1>(x) n = Shape<start = -1>(x) "
    "y = com.microsoft.Irfft<signal_ndim = 3>(s, n)",
    "several axes": 'a, b = ai.argand.FFT<axes = [0, 1], inverse = 1, norm = "ortho">(x, x) y = Sub(a, b)',
    "padded": "n = Shape<start = 1, end = 2>(x) m = Add(n, n) "
    "a, b = ai.argand.RealFFT<axes = [1]>(x, m) y = Add(a, b)",
}


@pytest.mark.parametrize("body", TRANSFORMS.values(), ids=TRANSFORMS)
@pytest.mark.parametrize("length", [12, 1250, "n"])
def test_transforms_of_every_length(body, length, ort, path):
    case = of(f"float[3, {length}, 5] x", body, constants="int64[1] last = {-1}")
    argand.portable(case.model, path, ort.version)
    for n in (1, 7, 64, 750) if length == "n" else (length,):
        # A release's own DFT, where it is left in place, is this far off in float32.
        assert_runs_alike(ort, path, case, 1e-5 if ort.version == "1.14.1" else 1e-3, n=n)


@pytest.mark.parametrize(
    ("size", "target", "has", "lacks"),
    [
        (400, "1.14.1", "MatMul", "STFT"),
        (400, "onnxruntime", "MatMul", "STFT"),
        (512, "1.14.1", "STFT", "MatMul"),
        (3000, "1.14.1", "DFT", "MatMul"),
    ],
)
def test_the_form_of_an_stft_suits_its_length(size, target, has, lacks, path):
    case = of(
        "float[b, n] x", "y = STFT(x, hop, , size)", constants=f"int64 hop = {{160}}, int64 size = {{{size}}}"
    )
    argand.portable(case.model, path, target)
    assert has in operators(path)
    assert lacks not in operators(path)


def test_a_fit_model_keeps_its_opset_and_nodes(path):
    model = parse(f"{MAIN} {{ e = Exp(x) y = Softmax(e) }}", opset=11, ir=6)
    assert argand.portable(model, path).changes == ()
    written = onnx.load(path)
    assert (written.ir_version, written.opset_import[0].version) == (6, 11)
    assert [(node.op_type, node.output) for node in written.graph.node] == [
        ("Exp", ["e"]),
        ("Softmax", ["y"]),
    ]


def test_a_computed_axis_stays_where_the_release_takes_it(path):
    model = of("float[2, 8, 1] x, int64 axis", "y = DFT(x, , axis)", opset=20).model
    argand.portable(model, path, "onnxruntime")
    assert operators(path) == {"DFT"}
    with pytest.raises(argand.Unsupported, match="its axis is computed"):
        argand.portable(model, path)


def test_the_result_is_standard_onnx(path):
    argand.portable(FAULTY["Rfft"].model, path)
    onnx.checker.check_model(path, full_check=True)


def test_complex_values_are_still_complex_to_argand(path):
    case = FAULTY["complex"]
    argand.portable(case.model, path)
    assert_close(argand.InferenceSession(path)(**case.feeds()), interpreted(case.model, case.feeds())[0])


@pytest.mark.parametrize("inputs", ["float[4, 3, 2] x", "float[4, bins, 2] x"])
def test_the_old_irfft_length_is_no_longer_declared(inputs, path):
    text = f"g ({inputs}) => (float[4, 5] y) {{ y = com.microsoft.Irfft<signal_ndim = 1>(x) }}"
    report = argand.portable(parse(text), path)
    assert any("it is not float32[4,5]" in change for change in report.changes)
    assert argand.InferenceSession(path).get_outputs()[0].shape[1] != 5


ENVELOPE = of("float[b, n] x, float[c, n] gain", "y = com.acme.Envelope<size = 6>(x, gain)")


def test_a_native_form_is_written_out(ort, path):
    argand.portable(ENVELOPE.model, path, ort.version, ops=[OPS])
    for b, n in (1, 4), (3, 41):
        assert_runs_alike(ort, path, ENVELOPE, ops=[OPS], b=b, c=b, n=n)


def test_sizes_that_a_native_form_assumed_are_checked_when_it_runs(ort, path):
    argand.portable(ENVELOPE.model, path, ort.version, ops=[OPS])
    assert ort.attempt(path, ENVELOPE.feeds(b=3, c=1, n=9)).stage == "run"


def _with_function(body):
    function = f'<domain: "com.acme", opset_import: ["": 18]> OneOpen (a, b) => (c) {{ c = {body} }}'
    return Case(f"{MAIN} {{ y = com.acme.OneOpen(x, x) }} {function}")


def test_a_custom_operator_becomes_its_function(path):
    argand.portable(_with_function("Add(a, b)").model, path, ops=[OPS])
    assert operators(path) == {"Add"}


def test_a_function_that_disagrees_with_its_operator_is_caught(path):
    with pytest.raises(argand.Fail, match=r"output 'y' .* is off by"):
        argand.portable(_with_function("Mul(a, b)").model, path, ops=[OPS])
    assert list(path.parent.iterdir()) == []


def test_integers_must_be_equal_however_large(path, monkeypatch):
    def off_by_one(site):
        if site.node.op_type != "Abs":
            return ""
        site.give([site.inputs[0] + 1])
        return "added one"

    monkeypatch.setattr(rules, "apply", off_by_one)
    model = parse("g (int64[1] x) => (int64[1] y) { y = Abs(x) }")
    with pytest.raises(argand.Fail, match=r"output 'y' .* 1000001 and not 1000000"):
        argand.portable(model, path, inputs={"x": np.array([1_000_000])})


def test_a_wrong_rule_is_caught_and_an_older_file_kept(path, monkeypatch):
    def wrong(site):
        site.give([site.inputs[0]])
        return "dropped it"

    monkeypatch.setattr(rules, "substitute_dtypes", wrong)
    path.write_text("older")
    with pytest.raises(argand.Fail, match="nothing was written"):
        argand.portable(FAULTY["no float64 kernel"].model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["older"]


@pytest.mark.parametrize(
    ("body", "ops", "named"),
    [
        ("[one] a = com.acme.Opaque(x) [two] y = com.acme.Other(a)", [], ["'one'", "'two'"]),
        (
            "[one] a = com.acme.Opaque(x) [two] y = com.acme.OneOpen(a, a)",
            [OPS],
            ["'one'", "'two'", "native form"],
        ),
        ("s = Cast<to = 8>(x) [join] y = StringConcat(s, s)", [], ["'join'", "does not exist at opset 18"]),
        ("[tiny] t = Cast<to = 17>(x) y = Cast<to = 1>(t)", [], ["tiny", "float8"]),
    ],
)
def test_what_cannot_be_expressed_is_named(body, ops, named, path):
    with pytest.raises(argand.Unsupported) as raised:
        argand.portable(of("float[3] x", body, opset=20).model, path, ops=ops)
    assert [words for words in named if words not in str(raised.value)] == []
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("destination", ["model.onnx", "link.onnx", "weights", "./sub/../model.onnx"])
def test_the_original_is_never_overwritten(destination, tmp_path):
    model = parse(f"{MAIN} {{ y = Add(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(3, np.float32), "w"))
    onnx.save(
        model, tmp_path / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    (tmp_path / "link.onnx").symlink_to("model.onnx")
    (tmp_path / "sub").mkdir()
    before = [(tmp_path / name).read_bytes() for name in ("model.onnx", "weights")]
    with pytest.raises(argand.InvalidArgument, match="overwrite the original"):
        argand.portable(tmp_path / "model.onnx", tmp_path / destination)
    assert [(tmp_path / name).read_bytes() for name in ("model.onnx", "weights")] == before


def test_names_and_state_are_saved(path):
    text = """
    g (float[2] obs, float[2] "2") => (float[2] act, float[2] "116")
    { "116" = Add(obs, "2") act = Neg("116") }
    """
    argand.portable(parse(text), path, names={"2": "state.c", "116": "next.c"}, state={"2": "116"})
    stream = argand.InferenceSession(path).stream()
    assert stream.pairs == {"state.c": "next.c"}
    assert [stream(np.ones(2, np.float32))[0] for _ in range(3)] == [-1, -2, -3]


def test_random_operators_are_verified_alike_and_stay_random(path):
    argand.portable(of("float[99] x", "n = RandomNormalLike(x) y = Gelu(n)", opset=20).model, path)
    assert "seed" not in str(onnx.load(path))


def test_an_unread_default_does_not_become_required(path):
    argand.portable(
        parse("g (float[2] x, float[1] spare) => (y) <float[1] spare = {1}> { y = Exp(x) }"), path
    )
    assert [value.name for value in onnx.load(path).graph.input] == ["x"]


def test_inputs_are_asked_for_if_none_that_are_made_up_will_do(path):
    model = of("float[n] x", "y = Reshape(x, to)", constants="int64[2] to = {7, 11}").model
    with pytest.raises(argand.InvalidArgument, match="made up"):
        argand.portable(model, path)
    assert argand.portable(model, path, inputs={"x": np.ones(77, np.float32)}).difference == 0
    assert "not verified" in str(argand.portable(model, path, verify=False))
