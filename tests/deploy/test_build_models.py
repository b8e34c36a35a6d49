"""Real models as libraries: linked from C and C++, under valgrind, and on an emulated AArch64."""

import numpy as np
import pytest

import argand
from argand.types.arrays import as_pairs
from benchmarks.layers import LAYERS, Sheet
from benchmarks.library import Library
from benchmarks.models import MODELS
from tests.deploy.built import VALGRIND, compile_program, execute, on_x86
from tests.numerics.support import noise
from tests.support import assert_close, interpreted, one_node

pytestmark = pytest.mark.slow

NAMES = ["complex_linear", "lstm_policy", "stft_enhancer", "gtcrn", "silero", "whisper_mel"]
AUDIO = np.random.default_rng(0).standard_normal((3, 9001), np.float32)


@pytest.fixture
def case(workload, model_path):
    """A model's file, and feeds to give as examples."""

    def find(name):
        if name in MODELS:
            return model_path(name), [MODELS[name].feeds(16_000 if MODELS[name].length else None)]
        if name == "stft_enhancer":
            return workload(name, dynamic=True).path, [{"audio": AUDIO[:1, :n].copy()} for n in (4096, 7001)]
        return workload(name).path, [workload(name).feeds]

    return find


def other_feeds(name):
    """Sizes that no example had."""
    if name == "stft_enhancer":
        return [{"audio": AUDIO}, {"audio": AUDIO[:1, :1234].copy()}]
    if name == "silero":
        state = np.ones((2, 3, 128), np.float32)
        return [{"input": AUDIO[:, :288].copy(), "state": state, "sr": np.array(8000)}]
    if name == "whisper_mel":
        return [{"waveforms": AUDIO[:2], "waveforms_lens": np.array([9001, 500])}]
    return []


@on_x86
@pytest.mark.parametrize("name", NAMES)
def test_a_model_links_from_c_and_cpp_agrees_with_python_and_is_clean(name, case, tmp_path):
    path, examples = case(name)
    folder = tmp_path / "built"
    assert argand.build(path, folder, name=name, cpu="avx2", examples=examples).verified

    execute("cmake", "-S", folder, "-B", tmp_path / "cmake")
    execute("cmake", "--build", tmp_path / "cmake", "--target", "example", "example_c")
    assert "The library agrees" in execute(tmp_path / "cmake" / "example_c")
    assert "The library agrees" in execute(*VALGRIND, tmp_path / "cmake" / "example")
    needed = execute("readelf", "--dynamic", folder / "lib" / f"lib{name}.so").lower()
    assert not any(word in needed for word in ("python", "llvm", "onnx", "stdc++"))

    session = argand.InferenceSession(path)
    with Library(folder, threads=2) as library:
        for feeds in [*examples, *other_feeds(name)]:
            assert_close(list(map(as_pairs, library.run(feeds))), session.run(None, feeds), 2e-4)


@pytest.mark.parametrize("name", ["lstm_policy", "stft_enhancer", "gtcrn"])
def test_an_aarch64_build_passes_under_qemu(name, case, tmp_path):
    path, examples = case(name)
    execute("aarch64-linux-gnu-gcc", "--version")
    argand.build(path, tmp_path, name=name, cpu="aarch64", examples=examples)

    code = execute("aarch64-linux-gnu-objdump", "--disassemble", tmp_path / "lib" / f"lib{name}.so")
    assert any("fmla" in line and ".4s" in line for line in code.splitlines()), "no NEON instructions"
    source = tmp_path / "example" / "example.cpp"
    program = compile_program(source, tmp_path, prefix="aarch64-linux-gnu-", flags=["-static"])
    assert "The library agrees" in execute("qemu-aarch64", "-cpu", "cortex-a53", program)


def test_narrow_products_use_arms_dot_product(tmp_path):
    s = Sheet()
    names = ["QLinearConv 3x3, 32 to 32, 56", "MatMulNBits 1 x 2048 x 4096, level 4"]
    (tmp_path / "narrow.onnx").write_bytes(s.model([LAYERS[name](s) for name in names]))
    execute("aarch64-linux-gnu-gcc", "--version")
    argand.build(tmp_path / "narrow.onnx", folder := tmp_path / "built", cpu="dotprod", examples=[s.feeds])

    assert "sdot" in execute("aarch64-linux-gnu-objdump", "--disassemble", folder / "lib" / "libnarrow.so")
    source = folder / "example" / "example.cpp"
    program = compile_program(source, folder, prefix="aarch64-linux-gnu-", flags=["-static"])
    assert "The library agrees" in execute("qemu-aarch64", "-cpu", "cortex-a76", program)


@on_x86
def test_a_cache_that_grows_and_one_with_room_share_a_plan(tmp_path):
    def inputs(stored, total):
        cache = noise(1, 2, stored, 8)
        new = [noise(1, 1, 32), noise(1, 1, 16), -noise(1, 1, 16)]
        return [*new, cache, cache + 1, np.int32([total - 1]), np.int32(total)]

    heads = {"num_heads": 4, "kv_num_heads": 2}
    model, feeds = one_node("GroupQueryAttention", inputs(4, 5), 3, domain="com.microsoft", **heads)
    for cache in model.graph.input[3:5]:
        cache.type.tensor_type.shape.dim[2].dim_param = "stored"
    (tmp_path / "attention.onnx").write_bytes(model.SerializeToString())
    report = argand.build(tmp_path / "attention.onnx", tmp_path / "built", examples=[feeds])
    assert "data_size" not in str(report)  # No plan is tied to the total.
    with Library(tmp_path / "built") as library:
        for sizes in [(7, 8), (16, 5)]:
            others = dict(zip(feeds, map(np.asarray, inputs(*sizes))))
            assert_close(library.run(others), interpreted(model, others))
