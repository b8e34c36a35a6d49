"""From the inputs named on a command line to the feeds of a model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from argand import InferenceSession
from argand.cli.conform import conform
from argand.cli.files.audio import Recording
from argand.cli.files.reading import NamedTensor, parse_json, read
from argand.types.errors import InvalidArgument
from argand.types.specs import MapSpec, Spec

# What models and their metadata call the sample rate.
_RATE_NAMES = ("sample_rate", "sampling_rate", "sr")


@dataclass(frozen=True)
class Given:
    """A value as it was read, and the file or the text that it came from."""

    value: Any
    origin: str


class Inputs:
    """The values that a command was given, each matched to an input of the model."""

    def __init__(
        self, arguments: Iterable[str] | None, session: InferenceSession, takes: Iterable[Any]
    ) -> None:
        """`takes` lists the inputs to fill, as `get_inputs` does."""
        self.specs: dict[str, Spec | None] = {each.name: each.spec for each in takes}
        self.given: dict[str, Given] = {}
        unnamed = [given for argument in arguments or () for given in self._place(argument)]
        if len(unnamed) > len(self.missing):
            extra = unnamed[len(self.missing)].origin
            raise InvalidArgument(
                f"no input is left for {extra!r}. The model takes {self._listed(self.specs)}"
            )
        self.given |= zip(self.missing, unnamed)
        self.rate = self._sample_rate(session.get_modelmeta().custom_metadata_map)
        if self.rate:
            self.given |= {
                name: Given(self.rate, "the sample rate") for name in self.missing if name in _RATE_NAMES
            }

    @property
    def missing(self) -> list[str]:
        return [name for name in self.specs if name not in self.given]

    def require_all(self) -> None:
        if self.missing:
            raise InvalidArgument(
                f"no value is given for {self._listed(self.missing)}. Pass NAME=FILE for each, or --random"
            )

    def feeds(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """The given values, or those of `names`, in the types that the model declares."""
        feeds = {}
        for name in self.given if names is None else names:
            with self.blaming(name):
                feeds[name] = conform(self.given[name].value, self.specs[name])
        return feeds

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Adds the input and its file to the cause that a ValueError gives."""
        try:
            yield
        except ValueError as error:
            origin = self.given[name].origin
            raise InvalidArgument(f"{origin!r} cannot be input {self._listed([name])}: {error}") from None

    def _place(self, argument: str) -> Iterator[Given]:
        """Records the values in `argument` that have names, and yields those that go by position."""
        name = max((name for name in self.specs if argument.startswith(f"{name}=")), key=len, default=None)
        if name is not None:
            self._record(name, self._named(name, argument.removeprefix(f"{name}=")))
            return
        name, equals, text = argument.partition("=")
        if equals and not os.path.exists(argument):
            self._record(name, self._named(name, text))
            return
        value = read(Path(argument))
        if isinstance(value, NamedTensor):
            value = {value.name: value.array} if value.name in self.specs else value.array
        if not isinstance(value, dict) or self._is_a_map(value):
            yield Given(value, argument)
        elif list(value) == [f"arr_{at}" for at in range(len(value))]:  # numpy.savez, called without names
            yield from (Given(array, argument) for array in value.values())
        else:
            for name, part in value.items():
                self._record(name, Given(part, argument))

    def _named(self, name: str, text: str) -> Given:
        if not os.path.exists(text):
            try:
                return Given(parse_json(text), text)
            except ValueError as error:
                if text.lstrip().startswith(("[", "{", '"')):
                    raise InvalidArgument(f"the value of {name!r} is not a file, and {error}") from None
        value = read(Path(text).expanduser())
        if isinstance(value, dict) and name in self.specs and not isinstance(self.specs[name], MapSpec):
            value = next(iter(value.values())) if len(value) == 1 else value.get(name, value)
        return Given(value.array if isinstance(value, NamedTensor) else value, text)

    def _record(self, name: str, given: Given) -> None:
        if name in self.given:
            raise InvalidArgument(
                f"input {name!r} is in both {self.given[name].origin!r} and {given.origin!r}"
            )
        if name in self.specs:
            self.given[name] = given
        elif isinstance(given.value, dict) and any(known.startswith(f"{name}.") for known in self.specs):
            for key, part in given.value.items():
                self._record(f"{name}.{key}", Given(part, given.origin))
        else:
            known = self._listed(self.specs)
            raise InvalidArgument(f"the model has no input {name!r} (for {given.origin!r}). It takes {known}")

    def _is_a_map(self, value: Mapping[str, Any]) -> bool:
        takes_one = any(isinstance(spec, MapSpec) for spec in self.specs.values())
        return takes_one and self.specs.keys().isdisjoint(value)

    def _sample_rate(self, metadata: Mapping[str, str]) -> int | None:
        """The one rate that the model's metadata and all the recordings have. Nothing is resampled."""
        stated = [key for key in _RATE_NAMES if metadata.get(key, "").isdecimal()]
        rates = {"the model": int(metadata[stated[0]])} if stated else {}
        for name, given in self.given.items():
            if isinstance(given.value, Recording):
                rates[repr(given.origin)] = given.value.rate
            elif name in _RATE_NAMES and type(given.value) is int:
                rates[f"input {name!r}"] = given.value
        is_audio = any(isinstance(given.value, Recording) for given in self.given.values())
        if is_audio and len(set(rates.values())) > 1:
            found = ", ".join(f"{source} is at {rate} Hz" for source, rate in rates.items())
            raise InvalidArgument(f"sample rates differ: {found}. Resample the audio first")
        return next(reversed(rates.values()), None)

    def _listed(self, names: Iterable[str]) -> str:
        return ", ".join(f"{name!r} ({self.specs[name] or 'any type'})" for name in names) or "no inputs"
