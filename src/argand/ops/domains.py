"""The built-in domains. The modules of each family fill them in."""

from collections.abc import Callable
from typing import Any, overload

from argand.ops.formula import formula
from argand.ops.framework.operator import Domain, Operator


class BuiltInDomain(Domain):
    """Its kernels are trusted not to keep or change an array, and so run with no copies."""

    built_in = True

    @overload
    def formula(self, definition: Callable[..., Any], /) -> Operator: ...

    @overload
    def formula(self, /, **options: Any) -> Callable[[Callable[..., Any]], Operator]: ...

    def formula(self, definition: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        """`op`, for a function that is the lowering too."""
        define = self.op(**options)
        return formula(define(definition)) if definition else lambda body: formula(define(body))

    def find(self, name: str, version: int) -> Operator | None:
        """A version newer than this one is not guessed at: the model's own functions serve instead."""
        return None if version > (self.version or version) else super().find(name, version)


standard = BuiltInDomain("")
ml = BuiltInDomain("ai.onnx.ml")
preview = BuiltInDomain("ai.onnx.preview")
training = BuiltInDomain("ai.onnx.preview.training")
microsoft = BuiltInDomain("com.microsoft")
own = BuiltInDomain("ai.argand", version=2)

BUILT_IN = (standard, ml, preview, training, microsoft, own)
