"""Reading a kernel from the signature of a function or a class.

Positional parameters are inputs, keyword-only ones are attributes, and the result is the outputs.
"""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

from argand.ops.annotations import NodeInfo, Subgraph
from argand.ops.attributes import converter_of
from argand.ops.kernel import REQUIRED, Attribute, Kernel, Port
from argand.ops.patterns import pattern_of, without_none
from argand.types.memory import State


def local_names(definition: Callable[..., Any]) -> dict[str, Any]:
    """The variables of the functions and classes that a definition stands in, while they are running.

    Annotations that are strings need them, for a type variable made inside a function.
    """
    names: dict[str, Any] = {}
    scope = getattr(definition, "__qualname__", "")
    frame: FrameType | None = sys._getframe(1) if "." in scope else None
    while frame:
        same_module = frame.f_globals.get("__name__") == definition.__module__
        if same_module and scope.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names | {variable.__name__: variable for variable in getattr(definition, "__type_params__", ())}


def place_of(function: Callable[..., Any]) -> str:
    code = inspect.unwrap(function).__code__
    return f"{Path(code.co_filename).name}:{code.co_firstlineno}"


def kernel_of(definition: Callable[..., Any], names: dict[str, Any]) -> Kernel:
    """Raises `TypeError`, naming the parameter, if the signature is not a schema."""
    is_class = isinstance(definition, type)
    body = definition.__call__ if is_class else definition
    if not inspect.isfunction(inspect.unwrap(body)):
        raise TypeError(f"an operator is a function or a class with __call__, and {definition!r} is neither")
    reader = _Reader(Kernel(definition, place_of(body)), names)
    if is_class:
        reader.read_constructor(typing.cast(Any, definition).__init__)
    reader.read_body(body, skip=int(is_class))
    return reader.kernel


class _Reader:
    def __init__(self, kernel: Kernel, names: dict[str, Any]) -> None:
        self.kernel, self.names = kernel, names

    def read_constructor(self, constructor: Callable[..., Any]) -> None:
        parameters = _parameters(constructor)[1:] if inspect.isfunction(constructor) else []
        for parameter in parameters:
            with self._blaming(f"parameter '{parameter.name}' of __init__"):
                hint = self._hint(constructor, parameter.name)
                if hint in (State, Subgraph):
                    raise TypeError(f"a {hint.__name__} belongs to one run, so make it a keyword of __call__")
                self._add_keyword(parameter, hint)
        self.kernel.set_up_parameters = frozenset(parameter.name for parameter in parameters)

    def read_body(self, body: Callable[..., Any], skip: int) -> None:
        for parameter in _parameters(body)[skip:]:
            with self._blaming(f"parameter '{parameter.name}'"):
                is_keyword = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
                add = self._add_keyword if is_keyword else self._add_input
                add(parameter, self._hint(body, parameter.name))
        with self._blaming("the result"):
            hint = self._hint(body, "return")
            self.kernel.returns_tuple = typing.get_origin(hint) is tuple
            self.kernel.outputs = _output_ports(
                typing.get_args(hint) if self.kernel.returns_tuple else (hint,)
            )

    @contextmanager
    def _blaming(self, part: str) -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            raise TypeError(
                f"{self.kernel.function.__name__} ({self.kernel.place}), {part}: {error}"
            ) from None

    def _hint(self, function: Callable[..., Any], name: str) -> Any:
        module = inspect.unwrap(function).__globals__
        if name not in function.__annotations__:
            raise TypeError("it has no annotation")
        hint = function.__annotations__[name]
        try:
            # Twice, since an annotation in quotes is quoted again by `from __future__ import annotations`.
            for _ in range(2):
                hint = eval(hint, module, self.names) if isinstance(hint, str) else hint
        except (NameError, AttributeError, SyntaxError) as error:
            raise TypeError(f"{error}. An annotation's names must exist when the program runs") from None
        return hint

    def _add_input(self, parameter: inspect.Parameter, hint: Any) -> None:
        hint, nullable = without_none(hint)
        if hint in (int, float, bool, str, State, NodeInfo):
            raise TypeError(f"a {hint.__name__} cannot be an input. Put it after a `*`, among the keywords")
        if parameter.default is not REQUIRED and parameter.default is not None:
            raise TypeError("the default of an optional input can only be None")
        optional = nullable or parameter.default is None
        variadic = parameter.kind is parameter.VAR_POSITIONAL
        self.kernel.inputs.append(Port(parameter.name, pattern_of(hint), optional, variadic))

    def _add_keyword(self, parameter: inspect.Parameter, hint: Any) -> None:
        hint, _ = without_none(hint)
        if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            raise TypeError("name each attribute, rather than take them all")
        if parameter.name in (self.kernel.set_up_parameters or ()):
            raise TypeError("__init__ takes it already")
        if hint is NodeInfo:
            if self.kernel.node_parameter:
                raise TypeError(f"'{self.kernel.node_parameter}' takes the NodeInfo already")
            self.kernel.node_parameter = parameter.name
        elif hint is State:
            self.kernel.state_parameter = parameter.name
        else:
            self.kernel.attributes[parameter.name] = _attribute(hint, parameter.default)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _attribute(hint: Any, default: Any) -> Attribute:
    convert = converter_of(hint)
    if default is not REQUIRED and default is not None:
        try:
            convert(default, {})
        except ValueError as error:
            raise TypeError(f"its default is {default!r:.60}, and should be {error}") from None
    return Attribute(convert, default)


def _output_ports(members: tuple[Any, ...]) -> list[Port]:
    """For `A, B`, for `A, ...`, or for `A, *tuple[B, ...]`."""
    if members and getattr(members[-1], "__unpacked__", False):
        members = (*members[:-1], *typing.get_args(members[-1]))
    variadic = members[-1:] == (...,)
    pairs = [without_none(member) for member in (members[:-1] if variadic else members)]
    if not pairs:
        raise TypeError("an operator has at least one output")
    return [
        Port(str(at), pattern_of(member), nullable, variadic and at == len(pairs) - 1)
        for at, (member, nullable) in enumerate(pairs)
    ]
