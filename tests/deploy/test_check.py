"""`check` against what real releases do."""

import onnx
import pytest

from argand.deploy.check import check
from argand.deploy.releases import release_of, releases
from argand.types.compare import difference
from argand.types.errors import InvalidArgument
from scripts import ort_quirks, ort_tables
from tests.deploy.cases import FAULTY, LOCAL, MAIN, OPS, of, parse
from tests.support import interpreted

pytestmark = pytest.mark.filterwarnings("ignore:.*int32 indices", "ignore:ONNX Runtime .* is not known")


def effects(model, target="onnxruntime==1.14.1", **settings):
    return {finding.effect for finding in check(model, target, **settings)}


@pytest.mark.parametrize("case", FAULTY.values(), ids=FAULTY)
def test_the_cause_is_named(case):
    findings = [finding for finding in check(case.model) if finding.effect != "warning"]
    assert any(case.says in finding.cause for finding in findings), findings
    assert all(finding.place and finding.cure for finding in findings)


@pytest.mark.parametrize("case", FAULTY.values(), ids=FAULTY)
def test_a_real_release_does_as_predicted(case, ort):
    predicted = effects(case.model, ort.version)
    loading = ort.attempt(case.model)
    assert ("refuses" in predicted) == bool(loading.stage), loading.error
    if not loading.stage:
        outputs = ort.attempt(case.model, case.feeds()).outputs
        is_wrong = outputs is None or difference(outputs, interpreted(case.model, case.feeds())) > 1e-2
        assert ("miscomputes" in predicted) == is_wrong


@pytest.mark.parametrize(
    "text",
    [
        "g (x) => (y) { y = Exp(x) }",
        f"{MAIN} {{ y = Exp(nowhere) }}",
        f"{MAIN} {{ y = Exp<wrong = 1>(x) }}",
        f"{MAIN} {{ y = com.acme.Opaque(x) }}",
        f"{MAIN} {{ y = local.F(x) }} {LOCAL} F (a) => (b) {{ b = Add(a) }}",
        "g (float[2, 3] x, float[4] z) => (y) { y = Add(x, z) }",
    ],
)
def test_a_malformed_model_is_a_finding(text, ort):
    assert ort.attempt(parse(text)).stage
    assert "refuses" in effects(parse(text), ort.version)


def test_a_function_that_calls_itself_is_a_finding():
    function = '<domain: "local", opset_import: ["local": 1]> F (a) => (b) { b = local.F(a) }'
    text = f"{MAIN} {{ y = local.F(x) }} {function}"
    assert "may not call itself" in check(parse(text))[0].cause


def test_a_contradicted_shape_is_a_warning(ort):
    model = parse("g (float[2, 3] x) => (float[2, 5] y) { [square] y = Mul(x, x) }")
    (finding,) = check(model, ort.version)
    assert (finding.effect, finding.place) == ("warning", "node 'square' (Mul)")
    assert "declared as float32[2,5], but is float32[2,3]" in finding.cause
    assert not ort.attempt(model).stage


def test_an_output_with_the_old_irfft_length_is_named_for_every_release():
    model = parse("g (float[4, 3, 2] x) => (float[4, 5] y) { y = com.microsoft.Irfft<signal_ndim = 1>(x) }")
    assert any("2m-1 = 5" in finding.cause for finding in check(model, "onnxruntime"))


@pytest.mark.parametrize(
    ("call", "says"),
    [
        ("Opaque(x)", None),
        ("OneOpen(x, x)", None),
        ("TwoOpen(x, x)", "exactly one open input"),
        ("Narrow<to = 11>(x)", "has 0"),
    ],
)
def test_custom_operators_whose_types_cannot_be_inferred(call, says):
    findings = check(of("float[3] x", f"y = com.acme.{call}").model, ops=[OPS])
    assert [says in finding.cause for finding in findings] == [True] * bool(says)


def test_a_cure_names_the_first_release_that_would_do():
    assert "1.17.3 or later" in check(FAULTY["new opset"].model)[0].cure


def test_a_file_is_left_alone(tmp_path):
    onnx.save(FAULTY["complex"].model, tmp_path / "model.onnx")
    before = (tmp_path / "model.onnx").read_bytes()
    assert effects(tmp_path / "model.onnx") == {"refuses"}
    assert (tmp_path / "model.onnx").read_bytes() == before


@pytest.mark.parametrize(
    ("target", "version", "ir_version"),
    [
        ("onnxruntime==1.14.1", "1.14.1", 8),
        ("onnxruntime == 1.14", "1.14", 8),
        ("1.20.0", "1.20.0", 10),
        ("onnxruntime", releases()[-1].version, releases()[-1].ir_version),
    ],
)
def test_targets(target, version, ir_version):
    assert (release_of(target).version, release_of(target).ir_version) == (version, ir_version)


@pytest.mark.parametrize("target", ["", "tensorrt==10.0", "onnxruntime==1.9.0", "onnxruntime>=1.14", None])
def test_a_bad_target_shows_a_good_one(target):
    with pytest.raises(InvalidArgument, match=r"onnxruntime==1\.14\.1"):
        release_of(target)


def test_a_later_release_is_taken_for_the_newest_known():
    with pytest.warns(UserWarning, match="stands for it"):
        assert release_of("onnxruntime==9.0.0") is releases()[-1]


def test_the_table_is_what_the_release_says(ort):
    release = release_of(ort.version)
    if release.version != ort.version:
        pytest.skip(f"unservable: ONNX Runtime {ort.version} is later than the table")
    assert ort_tables.limits(ort) == {"ir": release.ir_version, "opsets": release.opsets}
    found = {name: ort_quirks.outcome(ort, probe) for name, probe in ort_quirks.PROBES.items()}
    assert found == {name: release.quirks.get(name, "") for name in found}
