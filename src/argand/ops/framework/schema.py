"""Reading a kernel from the signature of a function or a class.

Positional parameters are inputs, keyword-only ones are attributes, and the result is the outputs.
"""

from __future__ import annotations

import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from argand.ops.annotations import NodeInfo, Subgraph
from argand.ops.framework.attributes import as_stored, converter_of
from argand.ops.framework.hints import Scope
from argand.ops.framework.kernel import REQUIRED, Attribute, Formal, Kernel
from argand.ops.framework.patterns import pattern_of, without_none
from argand.ops.framework.state import State


def local_names(definition: Any) -> dict[str, Any]:
    """The variables of the functions and classes that a definition stands in, while they are running.

    Annotations that are strings need them, for a type variable made inside a function.
    """
    if not isinstance(definition, type):
        definition = _function_in(definition)
    names: dict[str, Any] = {}
    scope = getattr(definition, "__qualname__", "")
    frame: FrameType | None = sys._getframe(1) if "." in scope else None
    while frame:
        same_module = frame.f_globals.get("__name__") == getattr(definition, "__module__", None)
        if same_module and scope.startswith(f"{frame.f_code.co_qualname}."):
            names = {**frame.f_locals, **names}
        frame = frame.f_back
    return names | _type_parameters(definition)


def _type_parameters(definition: Any) -> dict[str, Any]:
    return {variable.__name__: variable for variable in getattr(definition, "__type_params__", ())}


def _function_in(body: Any) -> Any:
    """The Python function behind a method, a partial, a decorator's wrapper or a callable object."""
    body = inspect.unwrap(body)
    if isinstance(body, partial):
        return _function_in(body.func)
    if inspect.ismethod(body):
        return _function_in(body.__func__)
    return body if inspect.isfunction(body) else inspect.unwrap(type(body).__call__)


def name_of(definition: Any) -> str:
    if isinstance(definition, partial):
        return name_of(definition.func)
    return getattr(definition, "__name__", type(definition).__name__)


def kernel_of(definition: Callable[..., Any], names: dict[str, Any]) -> Kernel:
    """Raises `TypeError`, naming the parameter, if the signature is not a schema."""
    is_class = isinstance(definition, type)
    body = typing.cast(Any, definition).__call__ if is_class else definition
    function = _function_in(body)
    if not inspect.isfunction(function):
        cure = f". To name one, write @ops.op(name={definition!r})" if isinstance(definition, str) else ""
        raise TypeError(
            f"an operator is a function or a class with __call__, and {definition!r} is neither{cure}"
        )
    place = f"{Path(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"
    reader = _Reader(Kernel(definition, place), names)
    if is_class:
        reader.read_constructor(definition)
    takes_self = is_class and inspect.isfunction(inspect.getattr_static(definition, "__call__"))
    reader.read_body(body, skip=int(takes_self))
    return reader.kernel


class _Reader:
    def __init__(self, kernel: Kernel, names: dict[str, Any]) -> None:
        self.kernel, self.names = kernel, names

    def read_constructor(self, definition: Any) -> None:
        constructor = definition.__init__
        parameters = _parameters(constructor)[1:] if inspect.isfunction(constructor) else []
        fields = getattr(definition, "__dataclass_fields__", {})
        for parameter in parameters:
            with self._blaming(f"parameter '{parameter.name}' of __init__"):
                hint = self._hint(constructor, parameter.name, parameter.annotation)
                for kind in {State, Subgraph} & {hint, *typing.get_args(hint)}:
                    raise TypeError(f"a {kind.__name__} belongs to one run, so make it a keyword of __call__")
                if callable(factory := getattr(fields.get(parameter.name), "default_factory", None)):
                    parameter = parameter.replace(default=factory())
                self._add_keyword(parameter, hint)
        self.kernel.set_up_parameters = frozenset(parameter.name for parameter in parameters)
        self.kernel.sets_up_others = bool(self.kernel.other_attributes)

    def read_body(self, body: Callable[..., Any], skip: int) -> None:
        for parameter in _parameters(body)[skip:]:
            with self._blaming(f"parameter '{parameter.name}'"):
                is_keyword = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
                add = self._add_keyword if is_keyword else self._add_input
                add(parameter, self._hint(body, parameter.name, parameter.annotation))
        with self._blaming("the result"):
            if inspect.iscoroutinefunction(body) or inspect.isgeneratorfunction(body):
                raise TypeError("a kernel returns its outputs, so it can neither be async nor yield")
            hint = self._hint(body, "return", inspect.signature(body).return_annotation)
            origin, members = typing.get_origin(hint) or hint, typing.get_args(hint)
            self.kernel.returns_tuple = isinstance(origin, type) and issubclass(origin, tuple)
            if self.kernel.returns_tuple and origin is not tuple:
                self.kernel.record, members = origin, self._scope(body).fields(origin)
            self.kernel.outputs = _output_ports(
                members if self.kernel.returns_tuple or hint is None else (hint,)
            )

    def _scope(self, body: Callable[..., Any]) -> Scope:
        function = _function_in(body)
        return Scope(function.__globals__, self.names | _type_parameters(function))

    @contextmanager
    def _blaming(self, part: str) -> Iterator[None]:
        try:
            yield
        except TypeError as error:
            raise TypeError(
                f"{name_of(self.kernel.function)} ({self.kernel.place}), {part}: {error}"
            ) from None

    def _hint(self, body: Callable[..., Any], name: str, annotation: Any) -> Any:
        # A signature looks through wrappers, but a wrapper's own annotations come first.
        if inspect.isfunction(body):
            annotation = body.__annotations__.get(name, annotation)
        if annotation is inspect.Parameter.empty:
            raise TypeError("it has no annotation")
        return self._scope(body).plain(annotation)

    def _add_input(self, parameter: inspect.Parameter, hint: Any) -> None:
        hint, nullable = without_none(hint)
        if hint in (int, float, bool, str, State, NodeInfo):
            raise TypeError(f"a {hint.__name__} cannot be an input. Put it after a `*`, among the keywords")
        if parameter.default is not REQUIRED and parameter.default is not None:
            raise TypeError("the default of an optional input can only be None")
        optional = nullable or parameter.default is None
        variadic = parameter.kind is parameter.VAR_POSITIONAL
        self.kernel.inputs.append(Formal(parameter.name, pattern_of(hint), optional, variadic))

    def _add_keyword(self, parameter: inspect.Parameter, hint: Any) -> None:
        hint, _ = without_none(hint)
        takes_others = parameter.kind is parameter.VAR_KEYWORD
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError("attributes are passed by name")
        if parameter.name in (self.kernel.set_up_parameters or ()) or (
            takes_others and self.kernel.other_attributes
        ):
            raise TypeError("__init__ takes it already")
        if takes_others:
            self.kernel.other_attributes = converter_of(hint)
        elif hint is NodeInfo:
            if self.kernel.node_parameter:
                raise TypeError(f"'{self.kernel.node_parameter}' takes the NodeInfo already")
            self.kernel.node_parameter = parameter.name
        elif hint is State:
            self.kernel.state_parameter = parameter.name
        else:
            self.kernel.attributes[parameter.name] = _attribute(hint, parameter.default)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Without the keywords that a partial fixes, which are no attributes."""
    fixed = function.keywords if isinstance(function, partial) else ()
    return [each for each in inspect.signature(function).parameters.values() if each.name not in fixed]


def _attribute(hint: Any, default: Any) -> Attribute:
    convert = converter_of(hint)
    if default is not REQUIRED and default is not None:
        default = default if hint is Any else as_stored(default)
        try:
            convert(default, {})
        except ValueError as error:
            raise TypeError(f"its default is {default!r:.60}, and should be {error}") from None
    return Attribute(convert, default)


def _output_ports(members: tuple[Any, ...]) -> list[Formal]:
    """For `A, B`, or with `...` after the last."""
    variadic = members[-1:] == (...,)
    pairs = [without_none(member) for member in (members[:-1] if variadic else members)]
    if not pairs:
        raise TypeError("an operator has at least one output. Several are tuple[A, B] or tuple[A, ...]")
    return [
        Formal(str(at), pattern_of(member), nullable, variadic and at == len(pairs) - 1)
        for at, (member, nullable) in enumerate(pairs)
    ]
