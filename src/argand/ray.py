"""Scoring a dataset on a cluster, with Ray Data. It takes the extra `ray`."""

from __future__ import annotations

import copy
import io
import pickle
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from argand.model import Source
from argand.ops import Domain, Operator
from argand.session.session import InferenceSession
from argand.session.shell.options import SessionOptions, providers_of
from argand.session.shell.providers import Request
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.specs import shape_of

try:
    import ray.cloudpickle
    import ray.data
except ImportError as error:
    raise ImportError("argand.ray needs Ray Data: pip install 'argand[ray]'") from error

__all__ = ["map_model"]

Batch: TypeAlias = dict[str, Array]


def map_model(
    dataset: ray.data.Dataset,
    model: Source,
    sess_options: SessionOptions | None = None,
    providers: Sequence[Request] | None = None,
    *,
    ops: Iterable[Domain] = (),
    columns: Mapping[str, str] | None = None,
    outputs: Sequence[str] | None = None,
    workers: int | None = None,
    cpus: float = 1,
    gpus: float = 0,
    batch_size: int = 64,
) -> ray.data.Dataset:
    """The dataset, with the model's outputs in place of the columns that feed it.

    An input is fed by the column of its name, or the one that `columns` gives it. Each worker has one
    session, with a thread for each of its `cpus`. Without `workers`, their number follows the cluster's.
    """
    options = copy.copy(sess_options or SessionOptions())
    options.intra_op_num_threads = options.intra_op_num_threads or max(int(cpus), 1)
    # Opened here, so that a faulty model is refused at once, and workers need no file.
    session = InferenceSession(model, options, ["CPUExecutionProvider"], ops=ops)
    inputs = [each.name for each in session.get_inputs()]
    if unknown := [name for name in columns or () if name not in inputs]:
        raise InvalidArgument(f"`columns` names {unknown[0]!r}, and the model's inputs are {inputs}")
    if not inputs:
        raise InvalidArgument("the model has no input for a column to feed")
    names = outputs or [each.name for each in session.get_outputs()]
    for name in names:
        session.io_binding().bind_output(name)  # It refuses a name that the model lacks.
    providers = providers or providers_of(options)
    if gpus and not providers:
        providers = ["CUDAExecutionProvider"]
    feeding = {name: (columns or {}).get(name, name) for name in inputs}
    return dataset.map_batches(
        _Worker,
        fn_constructor_args=(ray.put(_pickled(session)), providers, feeding, list(names)),
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=cpus,
        num_gpus=gpus,
        batch_size=batch_size,
        batch_format="numpy",
    )


class _Worker:
    def __init__(self, session: Any, providers: Any, feeding: Mapping[str, str], outputs: list[str]) -> None:
        self._session: InferenceSession = pickle.loads(ray.get(session))
        if providers:
            self._session.set_providers(providers)
        self._feeding, self._outputs = feeding, outputs
        self._shapes = {each.name: shape_of(each.spec) for each in self._session.get_inputs()}

    def __call__(self, batch: Batch) -> Batch:
        if missing := [column for column in self._feeding.values() if column not in batch]:
            raise InvalidArgument(f"the dataset has no column {missing[0]!r}. It has {list(batch)}")
        kept = {name: column for name, column in batch.items() if name not in self._feeding.values()}
        if clashes := [name for name in self._outputs if name in kept]:
            raise InvalidArgument(f"output {clashes[0]!r} would replace the column of that name; rename that")
        alike = defaultdict(list)
        for row, items in enumerate(zip(*(batch[column] for column in self._feeding.values()))):
            alike[tuple(map(np.shape, items))].append(row)
        scored = {row: results for rows in alike.values() for row, results in self._score(batch, rows)}
        by_output = zip(*(scored[row] for row in sorted(scored)))
        return kept | dict(zip(self._outputs, map(_column, by_output)))

    def _score(self, batch: Batch, rows: list[int]) -> Iterable[tuple[int, Sequence[Any]]]:
        """Each row with its outputs. The rows are of one shape, so the model may take them together."""
        columns = {name: batch[column] for name, column in self._feeding.items()}
        ranks = {name: np.ndim(column[rows[0]]) for name, column in columns.items()}
        stacked = [name for name, shape in self._shapes.items() if shape is None or len(shape) != ranks[name]]
        # The widest input tells whether the model has an axis for a batch.
        if max(ranks, key=lambda name: ranks[name] + (name in stacked)) not in stacked:
            for row in rows:
                yield row, self._session.run(self._outputs, self._feeds(columns, stacked, [row]))
            return
        # An input that has no such axis, as a scalar has not, serves all the rows of a run.
        agreeing = defaultdict(list)
        for row in rows:
            shared = [np.asarray(column[row]) for name, column in columns.items() if name not in stacked]
            agreeing[tuple(repr(x.tolist()) if x.dtype == object else x.tobytes() for x in shared)].append(
                row
            )
        size = min(filter(None, map(self._fixed_batch, stacked)), default=len(rows))
        for group in agreeing.values():
            for start in range(0, len(group), size):
                yield from self._together(columns, stacked, group[start : start + size])

    def _together(self, columns: Batch, stacked: list[str], rows: list[int]) -> Iterable[tuple[int, Any]]:
        feeds = self._feeds(columns, stacked, rows)
        size, results = max(len(feeds[name]) for name in stacked), self._session.run(self._outputs, feeds)
        for name, result in zip(self._outputs, results):
            if np.shape(result)[:1] != (size,):
                raise InvalidArgument(
                    f"output {name!r} has the shape {list(np.shape(result))} for {size} rows, so it "
                    "cannot be a column. Leave it out of `outputs`"
                )
        return zip(rows, zip(*results))

    def _feeds(self, columns: Batch, stacked: list[str], rows: list[int]) -> Batch:
        """A fixed batch is filled up with the last row, and a free one then matches it."""
        most = max([len(rows), *map(self._fixed_batch, stacked)])
        filled = rows + rows[-1:] * (most - len(rows))
        return {
            name: np.stack([column[row] for row in filled[: self._fixed_batch(name) or most]])
            if name in stacked
            else column[rows[0]]
            for name, column in columns.items()
        }

    def _fixed_batch(self, name: str) -> int:
        """The size of an input's first axis, or 0 if that is free."""
        shape = self._shapes[name]
        return shape[0] if shape and isinstance(shape[0], int) else 0


def _column(items: Sequence[Any]) -> Array:
    if len(set(map(np.shape, items))) == 1:
        return np.stack(items)
    return np.fromiter(items, object, len(items))


class _Pickler(ray.cloudpickle.CloudPickler):
    """A worker can import a module's operators. Those of a script or a function must travel whole."""

    def reducer_override(self, value: Any) -> Any:
        domain = value.domain if isinstance(value, Operator) else value
        if isinstance(domain, Domain) and not _can_be_imported(domain):
            return object.__new__, (type(value),), vars(value)
        return super().reducer_override(value)


def _can_be_imported(domain: Domain) -> bool:
    try:
        _, (module, _) = domain.__reduce__()
    except pickle.PicklingError:
        return False
    return module != "__main__"


def _pickled(session: InferenceSession) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(session)
    return file.getvalue()
