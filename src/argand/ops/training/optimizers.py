"""One step of an optimiser. The inputs are all the weights, then all their gradients, then each state."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from argand import native as xp
from argand.ops.annotations import Float, Tensor
from argand.ops.domains import training
from argand.ops.formula import Data


def _step(
    update: Callable[..., Sequence[Data]],
    rate: Data,
    step: Data,
    inputs: Sequence[Data],
    groups: int,
    decay: float,
) -> tuple[Data, ...]:
    """Call `update(rate, step, weights, gradient, *states)` for each tensor, and group the results alike."""
    count, extra = divmod(len(inputs), groups)
    xp.require(count > 0 and not extra, f"each tensor of weights needs {groups} inputs")
    rate, step = (xp.cast(xp.reshape(scalar, []), inputs[0].dtype) for scalar in (rate, step))
    tensors = (inputs[at::count] for at in range(count))
    results = [update(rate, step, x, gradient + decay * x, *states) for x, gradient, *states in tensors]
    return tuple(result for group in zip(*results) for result in group)


@training.formula
def Adagrad(
    rate: Tensor[np.floating],
    step: Tensor[np.int64],
    *inputs: Tensor[Float],
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> tuple[Tensor[Float], ...]:
    def update(rate: Data, step: Data, x: Data, gradient: Data, squares: Data) -> Sequence[Data]:
        squares = squares + gradient * gradient
        rate = rate / (1 + step * decay_factor)
        return x - rate * gradient / (xp.sqrt(squares) + epsilon), squares

    return _step(update, rate, step, inputs, 3, norm_coefficient)


@training.formula
def Adam(
    rate: Tensor[np.floating],
    step: Tensor[np.int64],
    *inputs: Tensor[Float],
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> tuple[Tensor[Float], ...]:
    def update(
        rate: Data, step: Data, x: Data, gradient: Data, velocity: Data, squares: Data
    ) -> Sequence[Data]:
        velocity = alpha * velocity + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * gradient * gradient
        first, second = (1 - xp.power(xp.constant(base, x.dtype), step) for base in (alpha, beta))
        rate = xp.where(step > 0, rate * xp.sqrt(second) / first, rate)
        x = x - rate * velocity / (xp.sqrt(squares) + epsilon)
        return (1 - norm_coefficient_post) * x, velocity, squares

    return _step(update, rate, step, inputs, 4, norm_coefficient)


@training.formula
def Momentum(
    rate: Tensor[np.floating],
    step: Tensor[np.int64],
    *inputs: Tensor[Float],
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> tuple[Tensor[Float], ...]:
    def update(rate: Data, step: Data, x: Data, gradient: Data, velocity: Data) -> Sequence[Data]:
        velocity = alpha * velocity + xp.where(step > 0, beta * gradient, gradient)
        return x - rate * (gradient + alpha * velocity if mode == "nesterov" else velocity), velocity

    return _step(update, rate, step, inputs, 3, norm_coefficient)
