"""Streamable files as libraries: however a signal is cut, its blocks join to the offline result."""

import itertools

import numpy as np
import onnx
import pytest

import argand
from benchmarks.library import LibraryError, Processor
from tests.carried import model, normal
from tests.deploy.built import QUIET, VALGRIND, execute, on_x86, program_for, run_examples
from tests.support import assert_close, on_ort

pytestmark = pytest.mark.slow

MOST = 100

ECHO = model(
    """g (float[1, 1, t] x) => (float[1, 1, t] y) {
        wide = Conv<pads = [2, 2]>(x, w1)  bent = Tanh(wide)
        far = Conv<pads = [600, 0], dilations = [300]>(bent, w2)  y = Conv(far, w3)
    }""",
    **{"w1": normal(8, 1, 5), "w2": normal(8, 8, 3), "w3": normal(1, 8, 1)},
)
SHORTER = "g (float[1, 2, t] x) => (float[1, 3, ?] y) { y = Conv<strides = [8], pads = [3, 3]>(x, w) }"
LONGER = "g (float[n, 2, t] x) => (float[n, 3, ?] y) { y = ConvTranspose<strides=[5], pads=[2, 2]>(x, w) }"
PADDED = "g (float[1, 1, t] x) => (float[1, 1, ?] y) { p = Pad(x, pads) a = Conv(p, w, b) y = Conv(a, w) }"
AHEAD = "g (float[1, 1, t] x) => (float[1, 1, ?] y) { a = Conv(x, w)  y = Pad(a, pads) }"
TWO_RATES = model(
    """g (float[1, 1, t] x, float[1, 1, frames] z, float gain)
    => (float[1, 1, ?] y, float[1, 1, ?] v, float[1, 1, 1] all) {
        slow = Conv<strides = [4], pads = [2, 2]>(x, w)  sum = Add(slow, z)  v = Mul(sum, gain)
        y = ConvTranspose<strides = [4], pads = [2, 2]>(v, w)  all = ReduceSum(v, time)
    }""",
    **{"w": normal(1, 1, 8), "time": [2]},
)

CASES = {
    "centred, with a ring": (ECHO, 1, None),
    "in fixed blocks": (ECHO, 1, 48),
    "to a lower rate": (model(SHORTER, w=normal(3, 2, 12)), 2, None),
    "to a higher rate": (model(LONGER, w=normal(2, 3, 11)), 2, None),
    "padded before": (model(PADDED, w=normal(1, 1, 151), b=normal(1), pads=[0, 0, 300, 0, 0, 0]), 1, None),
    "padded after": (model(AHEAD, w=normal(1, 1, 3), pads=[0, 0, 250, 0, 0, 170]), 1, None),
}


def processor_of(made, folder, time, block=None, fixed=None, **options):
    argand.streamable(made, live := folder / "model.onnx", time=time, block=block)
    argand.build(live, folder, **options)
    return Processor(folder, live, MOST, fixed or {})


def cuts(length, seed):
    sizes = np.random.default_rng(seed).choice([0, 1, 2, 7, 33, MOST - 1, MOST], length + 20)
    return list(itertools.pairwise([0, *(at for at in sizes.cumsum() if at < length), length]))


def flushed(processor, blocks):
    """Each whole output, less the zeros of its delay."""
    for size in itertools.cycle([3, MOST]):
        blocks.append(processor.flush(size))
        if not any(x.size for x in blocks[-1]):
            break
    wholes = [np.concatenate(each, 2) for each in zip(*blocks)]
    assert not any(x[..., :delay].any() for x, delay in zip(wholes, processor.delays))
    return [x[..., delay:] for x, delay in zip(wholes, processor.delays)]


@pytest.mark.parametrize("name", CASES)
def test_blocks_keep_pace_and_join_to_the_offline_result(name, tmp_path):
    made, channels, block = CASES[name]
    with processor_of(made, tmp_path, {"x": 2}, block) as processor:
        assert processor.latency == argand.InferenceSession(tmp_path / "model.onnx").stream().latency
        if "rate" not in name:
            assert processor.delays == [processor.latency]
        pace = {"to a lower rate": 1 / 8, "to a higher rate": 5}.get(name, 1)
        for seed, length in enumerate([1501, 6, 7, 100, 864]):
            x, blocks = normal(1, channels, length), []
            for start, end in cuts(length, seed):
                blocks.append(processor.process(x[..., start:end]))
                assert blocks[-1][0].shape[2] == int(end * pace) - int(start * pace)
            assert_close(flushed(processor, blocks), on_ort(made, {"x": x}))
            processor.reset()


@pytest.mark.parametrize("made", [ECHO, CASES["padded before"][0]], ids=["centred", "padded before"])
def test_blocks_that_are_multiples_of_a_unit_have_less_latency(made, tmp_path):
    x = normal(1, 1, 1003)
    with processor_of(made, tmp_path, {"x": 2}, block=48) as processor:
        most = processor.latency
        for unit, saved in {48: 47, 96: 47, 32: 15, 5: 0}.items():
            processor.restart(MOST, unit)
            assert processor.delays == [processor.latency] == [most - saved]
            blocks = [processor.process(x[..., at : at + unit]) for at in range(0, 1003, unit)]
            assert {block[0].size for block in blocks[:-1]} == {unit}
            with pytest.raises(LibraryError, match=f"no multiple of {unit}, so only a flush"):
                processor.process(x[..., :unit])
            assert_close(flushed(processor, blocks), on_ort(made, {"x": x}))


def test_signals_at_two_rates_beside_a_fixed_input(tmp_path):
    with processor_of(
        TWO_RATES, tmp_path, {"x": 2, "z": 2}, fixed={"gain": np.array(1, np.float32)}
    ) as processor:
        for seed, gain in enumerate([2, -3]):
            feeds = {"x": normal(1, 1, 400), "z": normal(1, 1, 100), "gain": np.array(gain, np.float32)}
            processor.set({"gain": feeds["gain"]})
            x, z = feeds["x"], feeds["z"]
            blocks = [processor.process(x[..., a:b], z[..., a // 4 : b // 4]) for a, b in cuts(400, seed)]
            assert_close([*flushed(processor, blocks), processor.result("all")], on_ort(TWO_RATES, feeds))
            processor.reset()
    with pytest.raises(LibraryError, match="input 'gain' has no data"):
        Processor(tmp_path, tmp_path / "model.onnx", MOST)
    run_examples(tmp_path)


def test_a_processor_says_what_it_refuses(tmp_path):
    made = model("g (float[1, 1, t] x) => (float[1, 1, ?] y) { y = Conv(x, w) }", w=normal(1, 1, 9))
    x = normal(1, 1, MOST + 1)
    with processor_of(made, tmp_path, {"x": 2}) as processor:
        assert processor.flush(5)[0].size == 0
        blocks = [processor.process(x[..., :4])]
        with pytest.raises(LibraryError, match="a block of 101 is longer than the 100 that was prepared for"):
            processor.process(x)
        blocks.append(processor.process(x[..., 4:]))
        assert_close(flushed(processor, blocks), on_ort(made, {"x": x}))
        with pytest.raises(LibraryError, match="the signal has ended"):
            processor.process(x[..., :1])
        processor.reset()
        processor.process(x[..., :8])
        with pytest.raises(LibraryError, match="takes no signal of length 8"):
            processor.flush(5)
        with pytest.raises(LibraryError, match="an earlier call failed"):
            processor.flush(5)


def test_an_example_of_part_of_a_step_is_refused(tmp_path):
    with pytest.raises(argand.InvalidArgument, match=r"steps by 8 elements of 'x'.* not 20"):
        processor_of(CASES["to a lower rate"][0], tmp_path, {"x": 2}, examples={"x": (1, 2, 20)})


def test_a_length_that_is_fixed_for_the_build_is_the_step(tmp_path):
    x = normal(1, 1, 333)
    with processor_of(ECHO, tmp_path, {"x": 2}, sizes={"periods": 64}) as processor:
        assert processor.delays == [processor.latency] == [2 + 63]
        blocks = [processor.process(x[..., start:end]) for start, end in cuts(333, 0)]
        assert_close(flushed(processor, blocks), on_ort(ECHO, {"x": x}))


def test_timing_that_does_not_fit_the_graph_is_refused(tmp_path):
    argand.streamable(CASES["to a higher rate"][0], tmp_path / "live.onnx", time={"x": 2})
    live = onnx.load(tmp_path / "live.onnx")
    for entry in live.metadata_props:
        entry.value = entry.value.replace('"rate":5', '"rate":6')
    with pytest.raises(argand.InvalidGraph, match=r"'y' has a length of \d+, and the model's timing says"):
        argand.build(live, tmp_path / "built")


def test_a_processor_runs_on_aarch64(tmp_path):
    argand.streamable(ECHO, tmp_path / "model.onnx", time={"x": 2})
    argand.build(tmp_path / "model.onnx", tmp_path, cpu="aarch64")
    execute("qemu-aarch64", program_for("blocks.c", tmp_path, prefix="aarch64-linux-gnu-", flags=["-static"]))


def denoiser(folder):
    import torch

    from benchmarks.live import Denoiser

    return argand.export(Denoiser(), torch.randn(1, 3200), folder / "offline.onnx", {"audio": {1: "samples"}})


@pytest.mark.parametrize(
    ("make", "time"), [(lambda _: ECHO, {"x": 2}), (denoiser, {"audio": 1})], ids=["echo", "denoiser"]
)
def test_ten_thousand_blocks_ask_nothing_of_the_system(make, time, tmp_path):
    processor_of(make(tmp_path), tmp_path, time).__exit__()
    program = program_for("blocks.cpp", tmp_path)
    assert execute(program, "none") == QUIET
    assert execute(program, "planted") == "1 allocations, 1 locks, 1 system calls\n"


@on_x86
def test_a_processor_in_c_stays_in_its_memory_and_frees_it(tmp_path):
    processor_of(ECHO, tmp_path, {"x": 2}, cpu="avx2").__exit__()
    execute(*VALGRIND, program_for("blocks.c", tmp_path))
