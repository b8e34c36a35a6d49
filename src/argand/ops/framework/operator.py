"""Operators, and the domains that hold them."""

from __future__ import annotations

import importlib
import pickle
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, overload

import numpy as np

from argand.ops.annotations import NodeInfo
from argand.ops.framework.attributes import stored_attributes
from argand.ops.framework.isolation import detached
from argand.ops.framework.kernel import Choice, Kernel, Mismatch, OtherTypes
from argand.ops.framework.patterns import spec_of
from argand.ops.framework.results import as_promised
from argand.ops.framework.rules import check_rule
from argand.ops.framework.schema import kernel_of, local_names, name_of
from argand.ops.framework.state import State
from argand.program.builder import is_building, suspended
from argand.program.graph import Value
from argand.types import dtypes
from argand.types.errors import InvalidArgument
from argand.types.specs import Spec, TensorSpec, dtype_of, without_shape

Rule = TypeVar("Rule", bound=Callable[..., Any])

STANDARD_VERSION = 18
"""The opset of the models that Argand writes."""


class Operator:
    """One version of an operator: its NumPy kernels, and the rules that are attached to it."""

    def __init__(
        self, domain: Domain, name: str, since: int, pure: bool, promoted: Mapping[str, str]
    ) -> None:
        self.domain, self.name, self.since, self._pure = domain, name, since, pure
        self.promoted = promoted
        """Attributes of older versions, each with the input that it became."""
        self.inference: Callable[..., Any] | None = None
        self.lowering: Callable[..., Any] | None = None
        self.device_kernel: Callable[..., Any] | None = None
        self.is_external = False
        """Whether its kernels are machine code. What each prepares has a `lower`, which calls that."""
        self.definitions: list[Callable[..., Any]] = []
        self._kernels: list[Kernel] = []
        self._readers: list[Callable[[], Kernel]] = []

    def __repr__(self) -> str:
        return f"{self.domain.name}::{self.name}" if self.domain.name else self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return self.domain.find, (self.name, self.since)

    def __deepcopy__(self, memo: Any) -> Operator:
        return self

    @property
    def kernels(self) -> list[Kernel]:
        # A model uses few of the built-in operators, so their signatures are read when first needed.
        if len(known := self._kernels) < len(self._readers):
            self._kernels = [*known, *(read() for read in self._readers[len(known) :])]
        return self._kernels

    @property
    def stateful(self) -> bool:
        return any(kernel.state_parameter for kernel in self.kernels)

    @property
    def pure(self) -> bool:
        """Whether equal inputs always give equal outputs, so that it may be folded."""
        return self._pure and not self.stateful

    def overload(self, definition: Callable[..., Any]) -> Operator:
        """Add a kernel. Input types, attributes and declared output types choose between kernels."""
        if isinstance(definition, Operator):
            raise TypeError(f"{definition} is an operator already. Give each domain the undecorated function")
        self.definitions.append(definition)
        if self.domain.built_in:
            self._readers.append(partial(kernel_of, definition, local_names(definition)))
        else:
            self._kernels.append(kernel_of(definition, local_names(definition)))
            self.__doc__ = vars(self).get("__doc__") or definition.__doc__
        return self

    def infer(self, rule: Rule) -> Rule:
        """Attach a rule that takes a `TensorSpec` for each input, and gives one for each output.

        Sizes may be symbolic, and take Python's integer arithmetic. `None` is a size that depends on data,
        or a dtype that the signature tells. The rule may raise to refuse its inputs.
        """
        check_rule(rule, self.kernels, f"the inference of {self}")
        self.inference = rule
        return rule

    def lower(self, rule: Rule) -> Rule:
        """Attach the native form: the kernel's signature, with program values in place of arrays.

        It is given the attributes with their defaults, and may raise `Decline`.
        """
        self._check(rule, "native form", "native code cannot reach")
        self.lowering = rule
        return rule

    def on_device(self, rule: Rule) -> Rule:
        """Attach the kernel for a GPU, or another of PyTorch's devices: the signature, with torch tensors.

        It serves where there is no native form, and may raise `Decline`.
        """
        self._check(rule, "device kernel", "is kept on the host")
        self.device_kernel = rule
        return rule

    def _check(self, rule: Callable[..., Any], role: str, why_no_state: str) -> None:
        if not self.domain.built_in:
            check_rule(rule, self.kernels, f"the {role} of {self}")
            if self.stateful:
                raise TypeError(f"{self} takes a State, which {why_no_state}. Pass it as an input")

    def __call__(self, /, *inputs: Any, **attributes: Any) -> Any:
        """Compute it, on NumPy arrays or on PyTorch tensors.

        A built-in one just calls its first kernel, or on program values its lowering, so formulas may use it.
        """
        if not self.domain.built_in:
            return self._call((), *inputs, **attributes)
        if self.lowering and is_building() and any(isinstance(x, Value) for x in inputs):
            return self.lowering(*self.kernels[0].arguments(inputs), **attributes)
        return self.kernels[0].function(*inputs, **attributes)

    def returning(self, *output_dtypes: Any) -> Callable[..., Any]:
        """The operator as a node calls it whose outputs are declared with these dtypes."""
        return partial(self._call, output_dtypes)

    def _call(self, output_dtypes: Sequence[Any], /, *inputs: Any, **attributes: Any) -> Any:
        named = [port.name for port in self.kernels[0].inputs[len(inputs) :] if not port.variadic]
        while not attributes.keys().isdisjoint(named):
            inputs = (*inputs, attributes.pop(named.pop(0), None))
        if any(hasattr(value, "__torch_function__") for value in inputs):
            return self._call_on_torch(inputs, attributes, output_dtypes)
        inputs = tuple(
            detached(np.asarray(x) if isinstance(x, int | float | complex | str) else x) for x in inputs
        )
        specs = [spec_of(value) for value in inputs]
        choice = self.choose(specs, attributes, self.direct_node(output_dtypes))
        kernel = choice.kernel
        state = {kernel.state_parameter: State()} if kernel.state_parameter else {}
        with suspended():
            return as_promised(choice, kernel.prepare(choice.attributes)(*kernel.arguments(inputs), **state))

    def _call_on_torch(self, given: Sequence[Any], attributes: Mapping[str, Any], declared: Any) -> Any:
        from argand.ops.framework import on_torch  # It imports PyTorch, which the caller has done already.

        tensors, specs = on_torch.inputs(given)
        attributes, declared = on_torch.plain(attributes), on_torch.plain(declared)
        choice = self.choose(specs, attributes, self.direct_node(declared))
        if export := on_torch.exporter.get():
            return choice.kernel.packed(export(self, choice, tensors, specs, attributes, declared))
        body = partial(self.returning(*declared), **attributes)
        return choice.kernel.packed(on_torch.computed(str(self), body, tensors))

    def direct_node(self, output_dtypes: Sequence[Any] = (), count: int = 0) -> NodeInfo:
        """What stands for the node when the operator is called from Python."""
        count = len(output_dtypes) or count or min(len(kernel.outputs) for kernel in self.kernels)
        declared = tuple(TensorSpec(dtypes.as_dtype(dtype)) for dtype in output_dtypes)
        return NodeInfo(self.name, self.version, (True,) * count, declared or (None,) * count)

    @property
    def version(self) -> int:
        """The newest version of its domain in which a node means this operator."""
        later = [other.since for other in self.domain.operators[self.name] if other.since > self.since]
        return min(later) - 1 if later else self.domain.newest

    def choose(self, inputs: Sequence[Spec | None], attributes: Mapping[str, Any], node: NodeInfo) -> Choice:
        """The one kernel for a call from Python."""
        specs = {at: spec for at, spec in enumerate(inputs) if spec is not None}
        try:
            choice, *others = self.candidates(specs, stored_attributes(attributes), node)
        except Mismatch as mismatch:
            raise InvalidArgument(f"{self}: {mismatch}") from None
        if others:
            cure = f"Choose one with {self.name}.returning(dtype)(...)."
            raise InvalidArgument(f"{self}: {ambiguity([choice, *others], specs, node, cure)}")
        return choice

    def candidates(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo
    ) -> list[Choice]:
        """The kernels that may suit a node. Raises `Mismatch`, with each kernel's reason, if none does."""
        choices, refusals = [], {}
        for kernel in self.kernels:
            try:
                choices.append(kernel.match(inputs, attributes, node, strict=not self.domain.built_in))
            except Mismatch as mismatch:
                refusals[kernel] = mismatch
        if not choices:
            raise self._refusal(refusals)
        choices = [choice for choice in choices if _agrees(choice, node)] or choices
        if any(dtype_of(spec) is None for spec in inputs.values()):
            return choices
        return [one for one in choices if not any(other.kernel.is_narrower(one.kernel) for other in choices)]

    def _refusal(self, refusals: Mapping[Kernel, Mismatch]) -> Mismatch:
        reasons = list(refusals.values())
        kind = OtherTypes if any(isinstance(reason, OtherTypes) for reason in reasons) else Mismatch
        if self.domain.built_in and len(reasons) == 1:
            return reasons[0]
        lines = [f"{kernel}   {kernel.place}: {reason}" for kernel, reason in refusals.items()]
        return kind("\n    ".join(["no kernel suits it", *lines]))


def _agrees(choice: Choice, node: NodeInfo) -> bool:
    pairs = zip(map(dtype_of, choice.outputs), map(dtype_of, node.declared))
    return all(given is None or declared is None or given == declared for given, declared in pairs)


def ambiguity(
    choices: Sequence[Choice], inputs: Mapping[int, Spec | None], node: NodeInfo, cure: str = ""
) -> Mismatch:
    """The error for a node that several kernels suit."""
    outputs = zip(*(choice.outputs for choice in choices))
    differing = [position for position, types in enumerate(outputs) if len(set(types)) > 1]
    if not differing:
        cure = "They give the same types too. Narrow one's inputs, or tell them apart by a Literal attribute."
    elif not cure:
        cure = f"The model declares no type for {node.output_label(differing[0])}. Add it to value_info."
    types = map(without_shape, inputs.values())
    width = max(len(str(choice.kernel)) for choice in choices)
    listed = "".join(f"\n    {choice.kernel!s:{width}}   {choice.kernel.place}" for choice in choices)
    count = "two" if len(choices) == 2 else len(choices)
    return Mismatch(f"{count} kernels accept ({', '.join(map(str, types))}){listed}\n{cure}")


class Domain:
    """A named set of operators. Give it to a session; there is no global registry.

    `version` is the newest version of the domain that the operators implement: a model that imports a later
    one is refused. Without it, they serve every version.
    """

    built_in = False

    def __init__(self, name: str, version: int | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a domain's name is a string such as 'com.acme', not {name!r}")
        if version is not None and not (isinstance(version, int) and version >= 1):
            raise ValueError(f"a domain's version is a whole number from 1, not {version!r}")
        self.name = "" if name == "ai.onnx" else name
        self.version = version
        self.operators: dict[str, list[Operator]] = {}
        """Each name's versions, oldest first."""
        self._module = sys._getframe(1).f_globals.get("__name__", "")

    def __repr__(self) -> str:
        return f"Domain({self.name!r}{'' if self.version is None else f', version={self.version}'})"

    def __reduce__(self) -> tuple[Any, ...]:
        """By reference, as functions are pickled."""
        for name, value in getattr(sys.modules.get(self._module), "__dict__", {}).items():
            if value is self:
                return _module_variable, (self._module, name)
        raise pickle.PicklingError(f"{self} can be pickled only if it is a global of module {self._module}")

    @property
    def newest(self) -> int:
        least = (self.version or 1) if self.name else STANDARD_VERSION
        return max([least, *(versions[-1].since for versions in self.operators.values())])

    @overload
    def op(self, definition: Callable[..., Any], /) -> Operator: ...

    @overload
    def op(
        self,
        /,
        *,
        name: str | None = None,
        since: int = 1,
        pure: bool = True,
        promoted: Mapping[str, str] | None = None,
    ) -> Callable[[Callable[..., Any]], Operator]: ...

    def op(
        self,
        definition: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        since: int = 1,
        pure: bool = True,
        promoted: Mapping[str, str] | None = None,
    ) -> Any:
        """Make an annotated function an operator, from version `since` of the domain until a later one.

        It bears the function's name, less any ending such as `_11` that tells versions apart in a module.
        A class serves too: `__init__` takes attributes, once for each node, and `__call__` takes the inputs.
        """

        def define(definition: Callable[..., Any]) -> Operator:
            ending = r"_\d+$" if self.built_in else rf"_{since}$"
            title = name or re.sub(ending, "", name_of(definition))
            return self.add(Operator(self, title, since, pure, promoted or {}).overload(definition))

        return define if definition is None else define(definition)

    def add(self, operator: Operator) -> Operator:
        if not 1 <= operator.since <= (self.version or operator.since):
            raise ValueError(f"{operator} has since={operator.since}, which is not a version of {self}")
        versions = self.operators.setdefault(operator.name, [])
        if any(other.since == operator.since for other in versions):
            raise TypeError(f"{operator} is defined twice; add a kernel with @{operator.name}.overload")
        versions.append(operator)
        versions.sort(key=lambda version: version.since)
        return operator

    def find(self, name: str, version: int) -> Operator | None:
        suitable = [operator for operator in self.operators.get(name, ()) if operator.since <= version]
        return suitable[-1] if suitable else None


def _module_variable(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)  # noqa: TID251
