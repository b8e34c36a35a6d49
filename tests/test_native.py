"""Native forms of users' operators, and the helper that checks them."""

import inspect
from pathlib import Path
from typing import TypeVar

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from scipy import special

import argand
from argand import Tensor, TensorSpec, native, program
from argand.types.errors import RuntimeException
from tests.support import assert_close, make_model, one_node

X = np.random.default_rng(0).standard_normal((3, 8)).astype(np.float32)
TAPS = np.float32([1, -2, 3])
F = TypeVar("F", np.float32, np.float16, ml_dtypes.bfloat16)


def snake(lowering=None, rule=None):
    calls = []

    @argand.Domain("test").op
    def Snake(x: Tensor[F], *, alpha: float = 2) -> Tensor[F]:
        calls.append(x)
        wide = x.astype(np.float32)
        return (wide + np.sin(alpha * wide) ** 2 / alpha).astype(x.dtype)

    Snake.lower(lowering or right)
    if rule:
        Snake.infer(rule)
    return Snake, calls


def right(x, *, alpha):
    wide = native.widen(x)
    return native.cast(wide + native.sin(alpha * wide) ** 2 / alpha, x.dtype)


def session_of(operator):
    return argand.InferenceSession(
        one_node("Snake", [X], domain="test", dynamic=True)[0], ops=[operator.domain]
    )


def test_a_native_form_needs_no_python_at_run_time():
    operator, calls = snake(rule=lambda x: x)
    nodes = [
        helper.make_node("Neg", ["x"], ["a"]),
        helper.make_node("Snake", ["a"], ["b"], domain="test", alpha=0.5),
        helper.make_node("Relu", ["b"], ["y"]),
    ]
    model = make_model(nodes, {"x": X}, ["y"], dynamic=True, domains={"test": 1})
    session = argand.InferenceSession(model, ops=[operator.domain])
    for x in (X, X[:2, :5]):
        assert_close(session.run(None, {"x": x}), [np.maximum(-x + 2 * np.sin(-x / 2) ** 2, 0)])
    assert not calls


def test_a_changed_native_form_is_not_served_from_the_cache():
    for factor in (2, 3):
        operator, _ = snake(lambda x, factor=factor: x * factor)
        assert_close(session_of(operator).run(None, {"x0": X}), [X * factor])


def test_inference_still_refuses_inputs():
    def rule(x):
        if x.shape[-1] % 2:
            raise ValueError("the width must be even")
        return x

    operator, calls = snake(rule=rule)
    session = session_of(operator)
    session.run(None, {"x0": X})
    with pytest.raises(ValueError, match="the width must be even"):
        session.run(None, {"x0": X[:, :3]})
    assert not calls


def declines(x):
    raise native.Decline("not today")


@pytest.mark.filterwarnings("error")
def test_a_native_form_may_decline():
    operator, _ = snake(declines)
    session = session_of(operator)
    assert_close(session.run(None, {"x0": X}), [operator(X)])
    assert "not today" in session.explain()


@pytest.mark.parametrize(
    ("lowering", "message"),
    [
        (lambda x: x.sum(), r"at test_native.py:\d+: AttributeError: .*'sum'"),
        (lambda x: x + native.cast(x, np.int8), "operands need one dtype"),
        (lambda x: native.transpose(x, [0, 1, 2]), "ValueError"),
        (lambda x: native.cast(x, np.int8), "returned int8"),
        (lambda x: x[0], "and its inference says"),
        (lambda x: X, "returned a ndarray, and should return a native Value"),
    ],
)
def test_a_faulty_native_form_warns_and_fails_the_check(lowering, message):
    operator, _ = snake(lowering, lambda x: x)
    with pytest.warns(RuntimeWarning, match=f"test::Snake runs on NumPy in the node that .*{message}"):
        assert_close(session_of(operator).run(None, {"x0": X}), [operator(X)])
    with pytest.warns(RuntimeWarning), pytest.raises(RuntimeException, match=message):
        argand.check_operator(operator, [X])


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_the_check_passes_a_sound_operator(dtype):
    operator, calls = snake(rule=lambda x: x)
    argand.check_operator(operator, [X.astype(dtype)], {"alpha": 0.5})
    assert calls


@pytest.mark.parametrize(
    ("lowering", "rule", "message"),
    [
        (
            lambda x, alpha: right(x, alpha=alpha) * 1.001,
            None,
            r"native form and NumPy body differ in output 0, in \d+ of",
        ),
        (lambda x: x[1:], None, r"differ in output 0, in type: float32\[2,8\] and not float32\[3,8\]"),
        (right, lambda x: TensorSpec(shape=x.shape[::-1]), r"its inference says float32\[8,3\]"),
        (declines, None, "(?s)native form is not used.*not today"),
    ],
)
def test_the_check_finds_each_disagreement(lowering, rule, message):
    with pytest.raises(RuntimeException, match=message):
        argand.check_operator(snake(lowering, rule)[0], [X])


def test_the_check_finds_an_operator_that_is_not_pure():
    @argand.Domain("test").op
    def Noise(x: Tensor) -> Tensor[np.float64]:
        return np.random.default_rng().random(x.shape)

    with pytest.raises(RuntimeException, match="pure=False"):
        argand.check_operator(Noise, [X])


def test_the_check_does_not_take_rows_for_inputs():
    with pytest.raises(TypeError, match="a list of its inputs"):
        argand.check_operator(snake()[0], X)


def test_the_check_takes_weights_and_declared_types():
    @argand.Domain("test").op
    def Take(x: Tensor, axis: Tensor[np.int64]) -> Tensor[F]:
        return x.sum(axis.item()).astype(np.float16)

    Take.lower(lambda x, axis: native.cast(native.reduce("add", x, native.contents(axis).item()), np.float16))
    argand.check_operator(Take, [X, np.int64(1)], constant=[1], returning=[np.float16])
    with pytest.raises(RuntimeException, match="should return float32"):
        argand.check_operator(Take, [X, np.int64(1)], constant=[1], returning=[np.float32])


def with_numpy(name):
    return lambda x: getattr(native, name)(x / 8 + 0.5), lambda x: getattr(np, name)(x / 8 + 0.5)


def binary(name):
    return lambda x: getattr(native, name)(x, x[:1]), lambda x: getattr(np, name)(x, x[:1])


def spectrum(z):
    return np.float32([z.real, z.imag])


def checked_width(x):
    native.require(x.shape[1] >= 2, "too narrow")
    return x[..., 1::2, None]


UNARY = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "tanh",
    "floor",
    "ceil",
    "rint",
    "isnan",
]
FORMS = {
    **{name: with_numpy(name) for name in UNARY},
    **{name: binary(name) for name in ("minimum", "maximum", "equal", "arctan2", "hypot")},
    "sigmoid": (native.sigmoid, special.expit),
    "erf": (native.erf, special.erf),
    "clip": (lambda x: native.clip(x, -1, 0.5), lambda x: x.clip(-1, 0.5)),
    "where": (lambda x: native.where((x > 0) & ~(x > 1), x, 7), lambda x: np.where((x > 0) & (x <= 1), x, 7)),
    "arange": (lambda x: native.arange(x.shape[1]), lambda x: np.arange(8)),
    "full": (lambda x: native.full(x.shape, 2, x.dtype) * x, lambda x: 2 * x),
    "constant": (lambda x: native.constant(X[:2, :3]) @ x, lambda x: X[:2, :3] @ x),
    "reshape": (lambda x: native.reshape(x, (-1, 2)), lambda x: x.reshape(-1, 2)),
    "transpose": (lambda x: native.transpose(x, (1, 0)), np.transpose),
    "broadcast_to": (lambda x: native.broadcast_to(x, (2, *x.shape)), lambda x: np.stack([x, x])),
    "concatenate": (lambda x: native.concatenate([x, -x], -1), lambda x: np.hstack([x, -x])),
    "stack": (lambda x: native.stack([x, -x], -1), lambda x: np.stack([x, -x], -1)),
    "flip": (lambda x: native.flip(x, -1), lambda x: x[:, ::-1]),
    "take": (lambda x: native.take(x, native.constant([3, 0, -1]), -1), lambda x: x[:, [3, 0, -1]]),
    "pad": (lambda x: native.pad(x, [(1, 2)], 5), lambda x: np.pad(x, [(0, 0), (1, 2)], constant_values=5)),
    "windows": (lambda x: native.windows(x, [4], [2]), lambda x: sliding_window_view(x, 4, -1)[:, ::2]),
    "reduce": (lambda x: native.reduce("maximum", x, -1, True), lambda x: x.max(-1, keepdims=True)),
    "argreduce": (lambda x: native.argreduce("minimum", x, -1), lambda x: x.argmin(-1)),
    "scan": (lambda x: native.scan("add", x, -1), lambda x: x.cumsum(-1)),
    "mean": (native.mean, np.mean),
    "softmax": (lambda x: native.softmax(x, -1), lambda x: special.softmax(x, -1)),
    "fft": (lambda x: native.stack(native.fft(x, -x, -1), 0), lambda x: spectrum(np.fft.fft(x - 1j * x))),
    "rfft": (lambda x: native.stack(native.rfft(x, -1), 0), lambda x: spectrum(np.fft.rfft(x))),
    "irfft": (
        lambda x: native.irfft(x, -x, -1, 2 * x.shape[1] - 1),
        lambda x: 15 * np.fft.irfft(x - 1j * x, 15),
    ),
    "power": (lambda x: native.power(abs(x), 1.5), lambda x: abs(x) ** 1.5),
    "gather": (
        lambda x: native.gather(x, [native.positions(x.shape, 0), native.argsort(x, 1, descending=True)]),
        lambda x: -np.sort(-x, 1),
    ),
    "scatter": (
        lambda x: native.scatter(x[0], [native.constant([1, 1, 4])], x[1, :3], "add"),
        lambda x: x[0] + np.bincount([1, 1, 4], x[1, :3], 8).astype(x.dtype),
    ),
    "conv": (
        lambda x: native.conv(x[:, None], native.constant(TAPS[None, None]), [2], [1], [(1, 1)])[:, 0],
        lambda x: np.stack([np.correlate(row, TAPS, "same")[::2] for row in x]),
    ),
    "conv_transpose": (
        lambda x: native.conv_transpose(
            x[:, None], native.constant(TAPS[None, None]), x[0, :1], [1], [1], [(0, 0)]
        )[:, 0],
        lambda x: np.stack([np.convolve(row, TAPS) for row in x]) + x[0, 0],
    ),
    "loop": (
        lambda x: native.loop(x.shape[0], [x[0]], lambda at, y: native.Turn([y * x[at]], [y * x[at]]))[1],
        lambda x: x[0] * x.cumprod(0),
    ),
    "branch": (lambda x: native.branch(x[0, 0] < 0, lambda: [x], lambda: [-x])[0], np.negative),
    "require and indexing": (checked_width, lambda x: x[..., 1::2, None]),
    "NumPy's numbers": (lambda x: np.float32(2) * x**2 + x.shape[1], lambda x: 2 * x**2 + 8),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_function_of_native_means_what_numpys_does(name):
    lowering, body = FORMS[name]

    @argand.Domain("test").op
    def Op(x: Tensor) -> Tensor:
        return body(x)

    Op.lower(lambda x: lowering(x))
    argand.check_operator(Op, [X])
    assert_close([np.asarray(lowering(X))], [np.asarray(body(X))])


def test_arrays_and_values_take_the_same_arguments():
    def parameters(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    twins = [name for name in native.__all__ if inspect.isfunction(getattr(program, name, None))]
    assert {name: parameters(getattr(native, name)) for name in twins} == {
        name: parameters(getattr(program, name)) for name in twins
    }


def test_a_native_form_may_compute_a_table_with_another_operator():
    ops = argand.Domain("test")

    @ops.op
    def Ramp(x: Tensor) -> Tensor:
        return x * native.cast(native.arange(x.shape[-1]), x.dtype)

    Ramp.lower(lambda x: x * native.constant(Ramp(np.ones(8, x.dtype))))
    argand.check_operator(Ramp, [X])


def test_the_guide_names_all_of_native():
    guide = (Path(__file__).parents[1] / "docs/custom-operators.md").read_text()
    assert [name for name in native.__all__ if f"`{name}" not in guide] == []


def test_an_operator_may_be_named_after_numpy():
    @argand.Domain("test").op
    def NumPyNegate(x: argand.Tensor[np.float32]) -> argand.Tensor[np.float32]:
        return -x

    NumPyNegate.lower(lambda x: -x)
    argand.check_operator(NumPyNegate, [X])
    NumPyNegate.lower(lambda x: x)
    with pytest.raises(RuntimeException, match="its native form and NumPy body differ"):
        argand.check_operator(NumPyNegate, [X])
