"""Where a session gets its model: an outline at once, from the cache if it can, and the whole at need."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from argand.cache import records
from argand.model.files import ModelFiles
from argand.model.graph import Model
from argand.model.outline import dump_outline, load_outline
from argand.program.allocation import collecting_rarely
from argand.session.shell.options import SessionOptions
from argand.types.specs import DeclaredDim

if TYPE_CHECKING:
    from argand.ops.catalogue import Catalogue

HEAVY_BYTES = 1 << 23
"""A smaller model stays in memory once it has been read, as that costs less than to read it again."""


class ModelSource:
    """A model of built-in operators, as it was when it was opened. Pickled, it names its files."""

    def __init__(self, files: ModelFiles, options: SessionOptions) -> None:
        assert files.main
        self._files, self._options = files, SessionOptions()
        self._options._sizes, self._options._denoted_sizes = options._sizes, options._denoted_sizes
        self._list_key = "external data", files.main.digest, list(files.external.originals)
        self._bound: Model | None = None
        self._unrecorded: Any = None
        self.outline = replace(self._recalled() or self._read_first(), mapped=tuple(files.external.mapped))
        self.is_heavy = sum(original.size for original in files.originals) >= HEAVY_BYTES

    @property
    def is_at_hand(self) -> bool:
        return self._bound is not None

    def _key(self, what: str) -> object:
        sizes = sorted(self._options._sizes.items()), sorted(self._options._denoted_sizes.items())
        return what, self._files.fingerprint, sizes

    def _recalled(self) -> Model | None:
        if (locations := records.note(self._list_key)) is None:
            return None
        for location, tensor in locations:
            self._files.external.open(location, tensor)
        if not (note := records.note(self._key("outline"))):
            return None
        self._files.secure(at_any_cost=False)
        for remark in note["remarks"]:
            warnings.warn(remark, stacklevel=1)
        return load_outline(note)

    def _read_first(self) -> Model:
        remarks: list[str] = []

        def warn(remark: str) -> None:
            remarks.append(remark)
            warnings.warn(remark, stacklevel=1)

        self._bound = self._read_and_bound(warn)
        self._unrecorded = dump_outline(self._bound) | {"remarks": remarks}
        return load_outline(self._unrecorded)

    def catalogue(self) -> Catalogue:
        from argand.ops.catalogue import Catalogue

        return Catalogue()

    @collecting_rarely()
    def _read_and_bound(self, warn: Any) -> Model:
        from argand.model.binder import bind
        from argand.session.shell import loading

        return bind(loading.read(self._files, self._options, warn), self.catalogue(), warn)

    def has_opened(self, was_optimised: bool) -> None:
        """Say that a session took the model. If it `was_optimised`, the next need not read it."""
        self._files.secure(at_any_cost=self.is_at_hand)
        if self._unrecorded and was_optimised:
            records.write(self._list_key, list(self._files.external.first_tensors.items()))
            records.write(self._key("outline"), self._unrecorded)
        self._unrecorded, self._bound = None, None if self.is_heavy else self._bound

    def bound(self) -> Model:
        model = self._bound or self._read_and_bound(_unsaid)
        if not self.is_heavy:
            self._bound = model
        return model

    def unbound(self) -> Model:
        from argand.session.shell import loading

        return loading.read(self._files, self._options, _unsaid)

    def output_shapes(self) -> Mapping[str, Sequence[DeclaredDim]]:
        if (shapes := records.note(self._key("shapes"))) is None:
            from argand.model.inference import inferred_shapes

            records.write(self._key("shapes"), shapes := inferred_shapes(self.bound().graph))
        return shapes

    def in_memory(self) -> ModelSource:
        """One that pickles with its weights, for a machine that lacks the files."""
        twin = copy.copy(self)
        twin._files, twin.outline = self._files.in_memory(), replace(self.outline, mapped=())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": None}


def _unsaid(remark: str) -> None:
    """It was said when the model was opened."""
