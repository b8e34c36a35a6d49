"""`argand.export`: capture, translate, split complex values, write, check."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from argand.lift import standard_form
from argand.model.save import staged
from argand.pytorch.capture import Capturer
from argand.pytorch.check import Check
from argand.pytorch.convert import Conversion
from argand.pytorch.dynamic import dynamic_axes
from argand.pytorch.haste import hastened
from argand.pytorch.nodes import new_export
from argand.pytorch.progress import begin, showing_progress
from argand.pytorch.structure import Arguments
from argand.pytorch.symbolic import real_factors
from argand.pytorch.variants import merged, variants_of
from argand.pytorch.weights import with_parts
from argand.types.errors import InvalidArgument
from argand.types.files import check_destination


def export(
    module: Callable[..., Any],
    args: Any,
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    state: Mapping[str, str | int] | None = None,
    check: bool = True,
    tolerance: float = 1e-3,
) -> Path:
    """Write a PyTorch module, in evaluation mode, or a function of tensors as standard ONNX.

    Args:
        args: A tuple of example arguments, or the only one. They may be complex and nested.
        dynamic_shapes: The axes that may vary, as for `torch.export.export`. A key may also be a path, and a
            dim a name: `{"state.h": {0: "batch"}}`.
        kwargs: Example keyword arguments. A dict at the end of `args` is an argument like any other.
        state: Which result feeds which argument at the next step, as in `{"h": "output.1"}`. By default
            a dict argument is paired with the returned dict of the same keys and shapes.
        check: Whether to run the file on the example, and keep it only if it agrees with the module.
            A dynamic file is also run at smaller, larger and odd sizes.
        tolerance: The error that the check allows, as a share of each output's largest value.
    """
    if not callable(module):
        raise InvalidArgument(f"export takes a torch.nn.Module or a function, not a {type(module).__name__}")
    module, path = with_parts(module), Path(path)
    check_destination(path)
    arguments = Arguments(module, args if type(args) is tuple else (args,), kwargs or {})
    axes = dynamic_axes(dynamic_shapes, arguments)
    capturer = Capturer(module, arguments, axes)

    def attempt() -> None:
        with new_export() as shared, showing_progress(), real_factors(), hastened():
            variants, warned = variants_of(
                capturer, lambda captured: Conversion(captured, arguments, axes, shared).run(state)
            )
            domains = [operator.domain for operator in shared.operators]
            begin("writing")
            model, shapes = merged(variants)
            with staged(standard_form(model, domains, shapes), path) as draft:
                if check:
                    Check(module, arguments, variants, domains, tolerance, warned).run(draft)

    capturer.rolling.retreating(attempt)
    return path
