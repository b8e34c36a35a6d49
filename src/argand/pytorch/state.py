"""Which outputs feed which inputs at the next step, and what the file's outputs are called."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from argand.model.signature import Group, Leaf, Tree, leaves, subtrees
from argand.pytorch.capture import RESULT
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec


class Pairing:
    """Pairs the tensors of a module's arguments with those of its result, by path."""

    def __init__(
        self,
        arguments: Tree,
        result: Tree,
        inputs: Mapping[str, TensorSpec],
        outputs: Mapping[str, TensorSpec],
    ) -> None:
        self._arguments = {path: tree for path, tree in subtrees(arguments) if path}
        self._results = dict(subtrees(result, RESULT))
        self._inputs, self._outputs = inputs, outputs

    def found(self) -> dict[str, str]:
        """Each dict argument with the one returned dict that has the same keys, dtypes and shapes."""
        matches = {
            path: [name for name, result in self._results.items() if self._mirrors(argument, result)]
            for path, argument in self._arguments.items()
        }
        pairs: dict[str, str] = {}
        for path, names in matches.items():
            names = [name for name in names if not self._taken(self._results[name], pairs.values())]
            if not names or self._taken(self._arguments[path], pairs):
                continue
            rivals = [other for other, theirs in matches.items() if other != path and names[0] in theirs]
            if names[1:] or rivals:
                namesakes = [name for name in names if name.endswith(f".{path.rpartition('.')[2]}")]
                names = namesakes or [*names, *rivals]
            if names[1:]:
                warnings.warn(
                    f"{path!r} may be state, but more than one pairing fits. "
                    f"Choose with state={{{path!r}: {names[0]!r}}}, or pass state={{}} for none",
                    stacklevel=9,
                )
            else:
                pairs |= self._paired(self._arguments[path], self._results[names[0]])
        return pairs

    def given(self, state: Any) -> dict[str, str]:
        """The user's `state`: paths of tensors or of containers. An output's may leave off `output.`."""
        if not isinstance(state, Mapping):
            raise InvalidArgument(
                f"`state` maps arguments to results, as {{'h': 'output.1'}} does; not {state!r}"
            )
        pairs: dict[str, str] = {}
        for source, target in state.items():
            argument = self._arguments.get(source)
            result = self._results.get(f"{RESULT}.{target}") or self._results.get(target)
            if argument is None or result is None:
                wrong, known = (source, self._inputs) if argument is None else (target, self._outputs)
                raise InvalidArgument(
                    f"`state` names {wrong!r}, which is none of {', '.join(map(repr, known))}"
                )
            paired = self._paired(argument, result)
            if not paired or len(paired) != len(list(leaves(argument))):
                raise InvalidArgument(f"`state` pairs {source!r} with {target!r}, which is not nested alike")
            pairs |= paired
        for source, target in pairs.items():
            if not can_feed(self._outputs[target], self._inputs[source]):
                raise InvalidArgument(
                    f"`state` feeds {source!r}, a {self._inputs[source]}, "
                    f"from {target!r}, a {self._outputs[target]}"
                )
        return pairs

    def _mirrors(self, argument: Tree, result: Tree) -> bool:
        if (
            not isinstance(argument, Group)
            or argument.kind in ("list", "tuple")
            or not isinstance(result, Group)
        ):
            return False
        pairs = self._paired(argument, result)
        whole = 0 < len(pairs) == len(list(leaves(argument))) == len(list(leaves(result)))
        return whole and all(can_feed(self._outputs[b], self._inputs[a]) for a, b in pairs.items())

    def _paired(self, argument: Tree, result: Tree) -> dict[str, str]:
        """The tensors that two trees have at the same places."""
        if isinstance(argument, Leaf) and isinstance(result, Leaf):
            return {argument.name: result.name}
        if not isinstance(argument, Group) or not isinstance(result, Group):
            return {}
        shared = [key for key in argument.entries if key in result.entries]
        return {
            a: b
            for key in shared
            for a, b in self._paired(argument.entries[key], result.entries[key]).items()
        }

    @staticmethod
    def _taken(tree: Tree, names: Collection[str]) -> bool:
        return any(leaf.name in names for leaf in leaves(tree))


def can_feed(output: TensorSpec, input_: TensorSpec) -> bool:
    """Whether the types agree. A dynamic axis takes any size, as that of a growing cache must."""
    given, wanted = output.shape or (), input_.shape or ()
    sizes_agree = all(isinstance(size, str) or size == other for size, other in zip(wanted, given))
    return output.dtype == input_.dtype and len(given) == len(wanted) and sizes_agree


def next_name(name: str) -> str:
    """The name of the output that feeds an input."""
    return f"next_{name}"


def output_names(result: Tree, pairs: Mapping[str, str], taken: Collection[str]) -> dict[str, str]:
    """The file's name for each path of the result: `next_state.h`, a top-level key, or the path itself."""
    keyed = isinstance(result, Group) and result.kind not in ("list", "tuple")
    feeds = {target: source for source, target in pairs.items()}
    names: dict[str, str] = {}
    for path in (leaf.name for leaf in leaves(result)):
        name = next_name(feeds[path]) if path in feeds else path.removeprefix(f"{RESULT}.") if keyed else path
        while not name or name in taken or name in names.values():
            name = f"{RESULT}.{name}"
        names[path] = name
    return names
