"""Matching the keys of a feed to a model's inputs. Containers are opened, so `state` may give `state.h`."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from argand.model.signature import Constant, Ignored, Signature, entries_of, join, subtrees
from argand.session.core.ports import Port
from argand.types import tensors
from argand.types.errors import InvalidArgument
from argand.types.specs import OptionalSpec, TensorSpec

_LISTED = 24


class Feeds:
    """The inputs that a caller may feed. Those that have a default, or are optional, may be left out."""

    def __init__(
        self, ports: Iterable[Port], defaults: Collection[str] = (), signature: Signature | None = None
    ) -> None:
        self.ports = {port.name: port for port in ports}
        self._defaults = defaults
        parts = subtrees(signature.arguments) if signature else ()
        self._unread = {path: tree for path, tree in parts if isinstance(tree, Constant | Ignored)}
        self._containers = {
            name[:at] for name in (*self.ports, *self._unread) for at, sign in enumerate(name) if sign == "."
        }

    def flattened(self, feeds: Any) -> dict[str, Any]:
        """The given values by the names of their inputs."""
        if not isinstance(feeds, Mapping):
            raise InvalidArgument(
                f"a feed is a dict of values by name, not {tensors.described(feeds)}. {self.summary}"
            )
        flat: dict[str, Any] = {}
        for key, value in feeds.items():
            self._place(str(key), value, flat, nested=False)
        return flat

    def complete(self, feeds: Any) -> dict[str, Any]:
        """The same, once it is sure that nothing is missing. As in ORT, `None` asks for a default."""
        flat = self.flattened(feeds)
        missing = [
            port
            for name, port in self.ports.items()
            if name not in flat and name not in self._defaults and not isinstance(port.spec, OptionalSpec)
        ]
        if missing:
            subject = f"inputs {listed(missing)} are" if missing[1:] else f"input {missing[0]} is"
            raise InvalidArgument(f"{subject} missing. The feed has {listed(map(repr, flat)) or 'nothing'}")
        return {
            name: value for name, value in flat.items() if value is not None or name not in self._defaults
        }

    @property
    def summary(self) -> str:
        required = (port for name, port in self.ports.items() if name not in self._defaults)
        return f"The inputs are {listed(required) or 'none'}"

    def _place(self, path: str, value: Any, flat: dict[str, Any], nested: bool) -> None:
        port, is_dict = self.ports.get(path), isinstance(value, Mapping)
        if port and not (is_dict and isinstance(port.spec, TensorSpec)):
            if path in flat:
                raise InvalidArgument(f"input {path!r} is given twice")
            flat[path] = value
        elif path in self._unread:
            check_unread(path, self._unread[path], value)
        elif path in self._containers and (container := entries_of(value)):
            for key, entry in container[1].items():
                self._place(join(path, key), entry, flat, nested=True)
        elif port:
            raise InvalidArgument(
                f"input {port} is a tensor, and is given a dict. {self.summary}. {FLATTENED}"
            )
        else:
            guess = "" if is_dict else did_you_mean(path, self.ports)
            cure = f". {FLATTENED}" if (is_dict or nested) and not self._named_by_path() else ""
            raise InvalidArgument(f"the model has no input {path!r}.{guess} {self.summary}{cure}")

    def _named_by_path(self) -> bool:
        """PyTorch's own exporter makes names such as `hidden.1`, which only look like paths."""
        return any("." in name and not name.rpartition(".")[2].isdecimal() for name in self.ports)


FLATTENED = (
    "If the model took a dict, its exporter flattened that into separate inputs. "
    "Feed those, or name them by path with argand.annotate"
)


def check_unread(path: str, tree: Constant | Ignored, value: Any) -> None:
    """Refuse another value for an argument that was fixed at export."""
    if isinstance(tree, Constant):
        plain = value.item() if getattr(value, "shape", None) == () else value
        comparable = isinstance(plain, int | float | str | None)
        # By their text, NaN equals NaN.
        if not comparable or (plain != tree.value and repr(plain) != repr(tree.value)):
            given = repr(plain) if comparable else tensors.described(value)
            raise InvalidArgument(
                f"argument {path!r} was fixed at {tree.value!r} when the model was exported, and is given "
                f"{given}. To vary it, export it as a tensor"
            )


def did_you_mean(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest of the known names, or nothing if none is near."""
    close = difflib.get_close_matches(str(name), [each for each in known if isinstance(each, str)], 1)
    return f" Is it {close[0]!r}?" if close else ""


def listed(items: Iterable[Any]) -> str:
    texts = list(map(str, items))
    return ", ".join(texts[:_LISTED]) + (f" and {len(texts) - _LISTED} more" if texts[_LISTED:] else "")
