"""Models as WebAssembly: in Node, under TypeScript, and as a worklet in Chromium."""

import json
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import soundfile
from onnx import helper

import argand
from tests import every_kernel
from tests.carried import model, normal
from tests.deploy.built import execute, parsed, programs_in
from tests.deploy.test_build import ACCUMULATOR, AWKWARD, DOUBLER, custom, ops
from tests.deploy.test_build_signals import TWO_RATES, cuts
from tests.support import assert_close, make_model, on_ort

pytestmark = pytest.mark.slow

STEREO = model(
    """g (float[1, 2, t] x, float gain) => (float[1, 2, t] y) {
        wide = Conv<pads = [2, 2]>(x, w1)  bent = Tanh(wide)
        far = Conv<pads = [600, 0], dilations = [300]>(bent, w2)  y = Mul(far, gain)
    }""",
    **{"w1": normal(8, 2, 5), "w2": normal(2, 8, 3) / 20},
)


def build(made, folder, **options):
    execute("node", "--version")
    return argand.build(made, folder, name="model", target="wasm", **options)


@pytest.fixture
def npm():
    if not (folder := os.environ.get("ARGAND_TEST_NPM")):
        pytest.skip(
            "ARGAND_TEST_NPM does not name a folder in which npm has put playwright-core and typescript"
        )
    return Path(folder)


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stereo")
    helper.set_model_props(STEREO, {"sample_rate": "22050"})
    argand.streamable(STEREO, folder / "live.onnx", time={"x": 2})
    assert build(folder / "live.onnx", folder, examples={"gain": 0.5}).verified
    return folder


def test_every_generator_agrees_in_node(tmp_path):
    with every_kernel.every_generator():
        assert build(every_kernel.MODEL, tmp_path, examples=every_kernel.FEEDS).verified


def test_gtcrn_is_small_and_steps(model_path, tmp_path):
    build(model_path("gtcrn"), tmp_path, verify=False)
    assert sum(path.stat().st_size for path in tmp_path.iterdir() if path.is_file()) < 500_000
    assert 'step "enh"' in execute("node", tmp_path / "example" / "example.mjs")


def test_the_interface_and_its_refusals(tmp_path):
    build(parsed(ACCUMULATOR), tmp_path)
    assert execute("node", programs_in(tmp_path) / "interface.mjs") == ""
    assert not (tmp_path / "index.html").exists()


def test_every_dtype_and_any_name_cross_the_interface(npm, tmp_path):
    kinds = [bool, *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)), ml_dtypes.bfloat16]
    kinds += ["float16", "float32", "float64", "complex64", "complex128"]
    names = ["__proto__", "constructor", "</script>", "\u2028", "`${1}`", *AWKWARD]
    feeds = {name: np.array([[1.5, 0, 2], [3, 40, 1]]).astype(k) for name, k in zip(names, kinds * 2)}
    nodes = [helper.make_node("Transpose", [name], [f"{name}'"]) for name in feeds]
    made = make_model(nodes, feeds, [f"{name}'" for name in feeds])
    assert build(made, tmp_path, examples=feeds, state={}).verified
    type_check(npm, tmp_path / "model.d.mts")


def test_a_wrong_module_is_not_written_and_a_right_one_replaces_only_its_own(tmp_path):
    with pytest.raises(argand.Fail, match=r"1\.0e-2, which is too much"):
        build(custom("Mistaken"), tmp_path, ops=[ops])
    (tmp_path / "package.json").write_text("mine")
    with pytest.raises(argand.InvalidArgument, match="in the way"):
        build(parsed(DOUBLER), tmp_path)
    (tmp_path / "package.json").unlink()
    for weight in (2, 3):  # The same source with other weights, which a compiler's cache could miss.
        made = model("g (float[64] x) => (float[64] y) { y = Mul(x, w) }", w=weight * normal(64))
        assert build(made, tmp_path).verified


def test_blocks_join_to_the_offline_result(tmp_path):
    argand.streamable(TWO_RATES, tmp_path / "live.onnx", time={"x": 2, "z": 2})
    build(tmp_path / "live.onnx", tmp_path)
    feeds = {"x": normal(1, 1, 400), "z": normal(1, 1, 100), "gain": np.array(-3, np.float32)}
    given = {name: x.ravel().tolist() for name, x in feeds.items()} | {
        "cuts": np.array(cuts(400, 0)).tolist()
    }
    (tmp_path / "given.json").write_text(json.dumps(given))
    results = json.loads(execute("node", programs_in(tmp_path) / "blocks.mjs", tmp_path / "given.json"))
    assert_close([np.float32([[each]]) for each in results], on_ort(TWO_RATES, feeds))


def type_check(npm, source):
    options = ["--noEmit", "--strict", "--target", "es2022", "--module", "nodenext"]
    execute("node", npm / "node_modules/typescript/bin/tsc", *options, source)


def test_the_types_know_the_names(stereo, npm):
    type_check(npm, programs_in(stereo) / "types.mts")


def in_chromium(folder, npm, sound, fixed):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            address, script = f"http://127.0.0.1:{server.server_port}/", programs_in(folder) / "browser.mjs"
            arguments = npm, chromium, address, sound, folder / "page.png", json.dumps(fixed)
            return json.loads(execute("node", script, *arguments))
        finally:
            server.shutdown()


def test_the_page_plays_and_its_worklet_equals_python(stereo, npm):
    feeds = {"x": normal(1, 2, 128 * 80) / 4, "gain": np.array(0.75, np.float32)}
    soundfile.write(stereo / "noise.wav", feeds["x"][0].T, 22050, "FLOAT")
    seen = in_chromium(stereo, npm, stereo / "noise.wav", {"gain": 0.75})

    latency, heard = seen["offline"]["latency"], np.float32([seen["offline"]["channels"]])
    (expected,) = argand.InferenceSession(STEREO.SerializeToString()).run(None, feeds)
    assert latency == 2 and not heard[..., :latency].any()
    assert_close(heard[..., latency:], expected[..., :-latency])
    assert seen["offline"]["refusal"] == "'absent' is not an input here. They are 'gain'"
    assert seen["playing"] == "Playing noise.wav in a loop. The model's latency is 0.1 ms."
    assert (seen["heard"], seen["errors"]) == (["after", "before"], [])
    assert "decode" in seen["broken"]
