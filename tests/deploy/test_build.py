"""Small models as libraries: their sizes, types, state and errors, and the folder that they come in."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import argand
from argand import native
from benchmarks.library import Library, LibraryError
from tests.deploy.built import VALGRIND, compile_program, execute, on_x86, parsed, run_examples
from tests.support import assert_close, in_a_fork, interpreted, make_model

pytestmark = pytest.mark.slow

INVALID_ARGUMENT, UNSUPPORTED_SHAPE = 1, 2

DOUBLER = "g (float[n] x) => (float[n] y) { y = Add(x, x) }"
ACCUMULATOR = """g (float[batch, 2] x, float[batch, 2] h, int64 at)
=> (float[batch] y, float[batch, 2] h_next) {
    h_next = Add(h, x)
    y = Gather<axis = 1>(h_next, at)
}"""

ops = argand.Domain("com.acme", version=1)


@ops.op
def Cube(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return x**3


@Cube.lower
def _(x):
    return x * x * x


@ops.op
def Opaque(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return x


@ops.op
def Mistaken(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return x


@Mistaken.lower
def _(x):
    return x * 1.01


@ops.op
def MistakenIfLong(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return -x


@MistakenIfLong.lower
def _(x):
    return -x if x.shape[0] < 1000 else x * 1


@ops.op
def Counted(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return x * np.float32(len(x))


@Counted.lower
def _(x):
    return x * int(x.shape[0])


@ops.op
def Staged(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
    return -x if len(x) < 5 else x if len(x) % 2 or len(x) < 5000 else 2 * x


@Staged.lower
def _(x):
    native.require(x.shape[0] >= 2, "two samples are the least")
    return -x if x.shape[0] < 5 else x if x.shape[0] < 5000 or x.shape[0] % 2 else 2 * x


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def custom(operator):
    return parsed(f"g (float[n] x) => (float[n] y) {{ [mine] y = com.acme.{operator}(x) }}")


@pytest.fixture
def built(tmp_path):
    """Builds a model in a new folder, and opens a session of the library."""
    folders, opened = (tmp_path / f"built{number}" for number in itertools.count()), []

    def library(model, **options):
        model = parsed(model) if isinstance(model, str) else model
        opened.append(Library(argand.build(model, next(folders), ops=[ops], **options).folder, threads=2))
        return opened[-1]

    yield library
    for each in opened:
        each.__exit__()


def refused(library, feeds, status, step=False):
    with pytest.raises(LibraryError) as caught:
        library.run(feeds, step)
    assert caught.value.status == status
    return str(caught.value)


# Sizes

SIZED = {
    "broadcast": (
        "g (float[a, 3] x, float[b, 3] z) => (float[?, 3] y) { y = Mul(x, z) }",
        [{"x": noise(a, 3), "z": noise(b, 3)} for a, b in [(1, 1), (1, 7), (7, 1), (50, 50)]],
    ),
    "product": (
        "g (float[m, k] x, float[k, n] z) => (float[m, n] y) { y = MatMul(x, z) }",
        [{"x": noise(m, k), "z": noise(k, n)} for m, k, n in itertools.product([1, 130], repeat=3)],
    ),
    "sized by data": (
        "g (float[n] x) => (float[?] y, int64[1, ?] at) { r = Relu(x)  at = NonZero(r)  "
        "one = Constant<value_ints = [-1]>()  flat = Reshape(at, one)  y = Gather(x, flat) }",
        [{"x": x} for x in (noise(1), noise(300), -np.ones(4, np.float32))],
    ),
    "guarded by data": (
        "g (float[4] x, int64[1] n) => (float[?] y) { z = ConstantOfShape(n)  y = Add(x, z) }",
        [{"x": noise(4), "n": np.array([n])} for n in (1, 4)],
    ),
    "passed through": (
        "g (float[n] x, float[2] unread) => (float[n] x, float[2] c, float[n] y, float[n] y2) "
        "<float[2] c = {1, 2}> { y = Neg(x)  y2 = Neg(x) }",
        [{"x": noise(5), "unread": noise(2)}],
    ),
    "no inputs": ("g () => (float[2] y) <float[2] c = {1, 2}> { y = Neg(c) }", [{}]),
    "a default": (
        "g (float[2] x, float[2] w = {3, 4}) => (float[2] y) { y = Mul(x, w) }",
        [{"x": noise(2)}],
    ),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_library_takes_the_sizes_that_the_model_does(name, built):
    graph, cases = SIZED[name]
    library = built(graph)
    for feeds in cases:
        assert_close(library.run(feeds), interpreted(parsed(graph), feeds))


@pytest.mark.parametrize("name", ["no inputs", "sized by data"])
def test_the_examples_compile_for_unusual_models(name, tmp_path):
    argand.build(parsed(SIZED[name][0]), tmp_path)
    run_examples(tmp_path)


def test_sizes_beyond_guards_get_plans_of_their_own(built):
    library = built(custom("Staged"))
    for length in (2, 4, 5, 4999, 5000, 5001, 6000):
        feeds = {"x": noise(length)}
        assert_close(library.run(feeds), interpreted(custom("Staged"), feeds, ops=[ops]))
    assert (
        refused(library, {"x": noise(1)}, INVALID_ARGUMENT)
        == "node 'mine': two samples are the least (n = 1)"
    )


def test_a_size_that_cannot_stay_open_is_served_as_far_as_examples_go(built):
    with pytest.warns(UserWarning, match="no plan could leave 'n' open"):
        library = built(custom("Counted"), examples=[{"n": 7}, {"x": (9,)}])
    for length in (7, 9):
        assert_close(library.run({"x": noise(length)}), [length * noise(length)])
    message = refused(library, {"x": noise(8)}, UNSUPPORTED_SHAPE)
    assert re.search(r"not built for these sizes \(n = 8\): node 'mine' was planned for n == \d", message)


def test_an_empty_input_needs_an_example(built):
    assert "n = 0" in refused(built(DOUBLER), {"x": noise(0)}, UNSUPPORTED_SHAPE)
    library = built(DOUBLER, examples={"n": 0})
    for length in (0, 3):
        assert_close(library.run({"x": noise(length)}), [2 * noise(length)])


def test_a_fixed_size_is_the_only_one(built):
    message = refused(built(DOUBLER, sizes={"n": 4}), {"x": noise(5)}, INVALID_ARGUMENT)
    assert message == "input 'x' takes float32[4], and axis 0 is given as 5"


def test_a_number_written_as_a_name_is_fixed(tmp_path):
    model = parsed(DOUBLER)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "128"
    assert argand.build(model, tmp_path).inputs == {"x": "float32[128]"}


def test_pools_take_no_plans_for_inputs_shorter_than_their_windows(tmp_path):
    pool = "MaxPool <kernel_shape = [2, 2], strides = [2, 2]>"
    model = parsed(f"g (float[1, 2, h, w] x) => (float[1, 2, ?, ?] y) {{ p = {pool} (x)  y = {pool} (p) }}")
    assert len(argand.build(model, tmp_path).plans) == 1


def test_plans_share_their_weights(tmp_path):
    table = noise(1000, 100)
    model = make_model(
        [helper.make_node("Gather", ["t", "i"], ["y"])], {"i": [0]}, ["y"], {"t": table}, dynamic=True
    )
    assert len(argand.build(model, tmp_path, examples=[{"i": (3,)}, {"i": (9,)}]).plans) == 3
    assert table.nbytes < (tmp_path / "lib" / "libmodel.so").stat().st_size < 1.5 * table.nbytes


# Types and operators


def test_every_dtype_crosses_the_interface(built, tmp_path):
    kinds = [bool, *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)), ml_dtypes.bfloat16]
    kinds += ["float16", "float32", "float64", "complex64", "complex128"]
    whole = np.array([[1.5 + 1j, 0, 2], [3, 40 - 2j, 1e-6]])
    feeds = {np.dtype(k).name: (whole if np.dtype(k).kind == "c" else whole.real).astype(k) for k in kinds}
    nodes = [helper.make_node("Transpose", [name], [f"{name}_t"]) for name in feeds]
    library = built(make_model(nodes, feeds, [f"{name}_t" for name in feeds]), examples=feeds, state={})
    assert_close(library.run(feeds), [x.T for x in feeds.values()], 0)
    run_examples(tmp_path / "built0")


def test_complex_tensors_are_computed_on(built):
    graph = "g (complex64[n] z, complex64[1] w) => (complex64[n] y) { y = Mul(z, w) }"
    feeds = {"z": noise(33, 2).view(np.complex64).ravel(), "w": np.array([2 - 1j], np.complex64)}
    assert_close(built(graph).run(feeds), [feeds["z"] * feeds["w"]])


def test_a_native_form_is_compiled_in(built):
    assert_close(built(custom("Cube")).run({"x": noise(70)}), [noise(70) ** 3])


def test_random_numbers_move_on_and_repeat_with_a_seed(built):
    library, feeds = built("g (float[64] x) => (float[64] y) { y = RandomUniformLike(x) }"), {"x": noise(64)}
    draws = []
    for seed in (5, 5, 6):
        library.seed(seed)
        draws.append([library.run(feeds)[0].tolist() for _ in range(2)])
    assert draws[0] == draws[1] != draws[2]
    assert draws[0][0] != draws[0][1]


def test_forked_workers_draw_different_numbers_unless_seeded(built):
    library, feeds = built("g (float[4] x) => (float[4] y) { y = RandomUniformLike(x) }"), {"x": noise(4)}
    assert len({in_a_fork(lambda: library.run(feeds)[0].tobytes()) for _ in range(2)}) == 2
    library.seed(5)
    assert len({in_a_fork(lambda: library.run(feeds)[0].tobytes()) for _ in range(2)}) == 1


# State


def test_steps_carry_state_and_a_failed_one_changes_nothing(built):
    library, x = built(ACCUMULATOR), noise(3, 2)
    assert_close(library.run({"x": x, "at": np.array(1)}, step=True)[0], x[:, 1])
    assert "index" in refused(library, {"x": x, "at": np.array(2)}, INVALID_ARGUMENT, step=True)
    message = refused(library, {"x": noise(4, 2), "at": np.array(0)}, INVALID_ARGUMENT, step=True)
    assert message == "batch is 4 in input 'x', but 3 in input 'h'"
    assert refused(library, {"x": x, "at": np.array(0)}, INVALID_ARGUMENT) == "input 'h' has no data"
    assert_close(library.run({"x": x, "at": np.array(0)}, step=True)[0], 2 * x[:, 0])


def test_a_cache_grows_from_nothing(built):
    library = built(
        "g (float[1, n] x, float[1, past] past_keys) => (float[1, ?] present_keys) "
        "{ present_keys = Concat<axis = 1>(past_keys, x) }"
    )
    chunks = [noise(1, length) for length in (1, 5, 1, 400)]
    results = [library.run({"x": chunk}, step=True)[0] for chunk in chunks]
    assert_close(results[-1], np.concatenate(chunks, axis=1), 0)


def test_a_modules_buffer_starts_from_its_own_value(built, tmp_path):
    import torch

    class Average(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.tensor([1 + 2j, 3j]))

        def forward(self, z):
            self.mean.copy_((self.mean + z) / 2)
            return self.mean * z

    z, module = torch.tensor([2 - 1j, 0.5]), Average()
    argand.export(Average(), (z,), tmp_path / "average.onnx")
    library = built(tmp_path / "average.onnx", examples={"z": z.numpy()})
    for _ in range(3):
        assert_close(library.run({"z": z.numpy()}, step=True)[0], module(z).numpy())


# From C and C++

TWO_MODELS = r"""
#include <argand/doubler.hpp>
#include <argand/sum.hpp>
#include <cassert>
#include <iostream>
#include <thread>

using Floats = std::vector<float>;

template <class Call>
void report(Call call) {
    try {
        call();
    } catch (const argand::Error &error) {
        std::cout << error.status() << ": " << error.what() << "\n";
    }
}

void double_thrice() {
    argand::doubler::Session session(2);
    Floats ones(300000, 1);
    auto result = session.run({ones}).y;
    for (int turn = 0; turn < 2; turn++) result = session.run({result}).y;
    auto copy = result;
    assert(copy.shape()[0] == 300000 && copy.to_vector() == Floats(300000, 8));
}

int main() {
    std::thread other(double_thrice);
    double_thrice();
    other.join();

    argand::sum::Session session;
    argand::sum::State state;
    const float x[] = {1, 2, 3, 4};
    argand::sum::Inputs inputs;
    inputs.x = x;
    inputs.at = 1;
    assert(state.get_h().data() == nullptr);
    assert(session.step(state, inputs).y.to_vector() == (Floats{2, 4}));
    argand::sum::State fork = state;
    assert(session.step(state, inputs).h_next(1, 0) == 6);
    assert(fork.get_h().to_vector() == (Floats{1, 2, 3, 4}));
    fork.set_h(state.get_h());
    assert(session.step(fork, inputs).y[1] == 12);
    state.reset();
    inputs.x = {x, {1, 2}};
    report([&] { session.step(state, inputs); });
    inputs.x = {&x[0], {1, 2}};
    assert(session.step(state, inputs).y.to_vector() == Floats{2});

    Floats odd(3);
    inputs.x = odd;
    report([&] { session.step(state, inputs); });
    inputs.x = {&x[0], {1LL << 60, 2}};
    report([&] { session.step(state, inputs); });
    inputs.x = {reinterpret_cast<const float *>(reinterpret_cast<const char *>(x) + 1), {1, 2}};
    report([&] { session.step(state, inputs); });
    report([&] { state.set_h({&x[0], {1, 3}}); });
    report([] { argand::sum::Session(-1); });
    assert(sum_run(nullptr, nullptr, nullptr) && sum_step(session.handle(), nullptr, nullptr, nullptr));
}
"""


@on_x86
def test_two_models_serve_one_program_from_several_threads(tmp_path):
    for name, graph in {"doubler": DOUBLER, "sum": ACCUMULATOR}.items():
        argand.build(parsed(graph), tmp_path / name, name=name, cpu="avx2")
    (tmp_path / "app.cpp").write_text(TWO_MODELS)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app CXX)\nadd_executable(app app.cpp)\n"
        "add_subdirectory(doubler)\nadd_subdirectory(sum)\n"
        "target_link_libraries(app PRIVATE argand::doubler::static argand::sum::static)\n"
    )
    execute("cmake", "-S", tmp_path, "-B", tmp_path / "cmake", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    execute("cmake", "--build", tmp_path / "cmake")
    assert execute(*VALGRIND, tmp_path / "cmake" / "app").splitlines() == [
        "1: input 'x' is given 4 elements, and its shape calls for 2",
        "1: input 'x' is given 3 elements, and its shape calls for a multiple of 2",
        "1: input 'x' is too large to be a tensor",
        "1: input 'x' is not aligned for its type",
        "1: an argument is missing or invalid",
        "1: an argument is missing or invalid",
    ]


AWKWARD = ['say "hi"', "a.b", "a b", "a_b", "A_B", "int", "class", "errno", "NULL", "1st", "ñ", "音声", "_"]
AWKWARD += [
    "*/ x /*",
    "back\\",
    "new\nline",
    "??/",
    "%s%n",
    "${x}",
    "@name@",
    "{% raw %}",
    "View",
    "x" * 5000,
]


def test_awkward_names_stay_text(tmp_path):
    feeds = {name: noise(2) for name in AWKWARD}
    nodes = [helper.make_node("Neg", [name], [f"{name}'"], name=name) for name in AWKWARD]
    model = make_model(nodes, feeds, [f"{name}'" for name in AWKWARD])
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[0].dim_param = '"*/\n%n'
    path = tmp_path / '2 "models" (new).onnx'
    path.write_bytes(model.SerializeToString())
    folder = tmp_path / "it's a $folder"
    report = argand.build(path, folder, state={name: f"{name}'" for name in AWKWARD[1:]})

    assert report.name == "model_2_models_new"
    run_examples(folder)
    with Library(folder) as library:
        assert list(library.inputs) == AWKWARD
        assert_close(library.run(feeds), [-x for x in feeds.values()], 0)


@on_x86
def test_an_older_processor_is_told_so(tmp_path):
    argand.build(parsed(DOUBLER), tmp_path, cpu="avx2")
    program = compile_program(tmp_path / "example" / "example.c", tmp_path)
    assert "this processor lacks" in execute("qemu-x86_64", "-cpu", "Nehalem", program, status=77)
    argand.build(parsed(DOUBLER), tmp_path, cpu="sse4")
    program = compile_program(tmp_path / "example" / "example.c", tmp_path)
    assert "The library agrees" in execute("qemu-x86_64", "-cpu", "Nehalem", program)


def test_the_examples_notice_a_wrong_library(tmp_path):
    argand.build(custom("Mistaken"), tmp_path, ops=[ops], verify=False)
    for name in ("example.c", "example.cpp"):
        assert "1.0e-02, which is too much" in execute(
            compile_program(tmp_path / "example" / name, tmp_path), status=1
        )


# Refusals, and the folder

REFUSALS = [
    (custom("Opaque"), {}, r"node 'mine' \(com.acme::Opaque\): it has no native form"),
    (custom("Mistaken"), {}, "does not agree with the model"),
    (custom("MistakenIfLong"), {"examples": {"n": 8}}, r"y \[1000\] differs by 2.0e\+00"),
    (parsed("g (string[2] x) => (string[2] y) { y = Identity(x) }"), {}, r"input 'x' is a string\[2\]"),
    (parsed("g (float[1,1,1,1,1,1,1,1,1] x) => (y) { y = Neg(x) }"), {}, "input 'x' has rank 9"),
    (parsed(DOUBLER), {"cpu": "z80"}, "'z80' is not a kind of processor"),
    (parsed(DOUBLER), {"name": "my model"}, "as 'my_model' does"),
    (parsed(DOUBLER), {"name": "m"}, "cannot name a library"),
    (parsed(DOUBLER), {"compiler": "no-such-cc"}, "needs a C compiler .* 'no-such-cc' was not found"),
    (parsed(DOUBLER), {"sizes": {"length": 3}}, "no input has a dimension 'length'"),
    (parsed(DOUBLER), {"examples": {"z": (3,)}}, "not 'z'"),
    (parsed(DOUBLER), {"examples": {"x": (3, 3)}}, "rank should be 1"),
    (parsed(DOUBLER), {"examples": [(3,)]}, "an example is a dict"),
    (parsed(DOUBLER), {"state": {"y": "x"}}, "wrong way round"),
    ("absent.onnx", {}, "absent.onnx"),
]


@pytest.mark.parametrize(("model", "options", "message"), REFUSALS, ids=[case[-1] for case in REFUSALS])
def test_a_refusal_gives_its_cause_and_writes_nothing(model, options, message, tmp_path):
    with pytest.raises(argand.ArgandError, match=message):
        argand.build(model, tmp_path / "new" / "folder", ops=[ops], **options)
    assert list(tmp_path.iterdir()) == []


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_build_replaces_only_what_a_build_wrote(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    argand.build(parsed(DOUBLER), tmp_path)
    first = contents(tmp_path)
    with pytest.raises(argand.Unsupported):
        argand.build(custom("Opaque"), tmp_path, ops=[ops])
    assert contents(tmp_path) == first

    argand.build(custom("Cube"), tmp_path, ops=[ops])
    assert contents(tmp_path).keys() == first.keys()
    assert contents(tmp_path) != first

    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    before = contents(tmp_path)
    with pytest.raises(argand.InvalidArgument, match="in the way"):
        argand.build(parsed(DOUBLER), tmp_path)
    with pytest.raises(argand.Fail, match="cannot build in"):
        argand.build(parsed(DOUBLER), tmp_path / "notes.txt")
    assert contents(tmp_path) == before
