"""`argand prepare`."""

from __future__ import annotations

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import argand
from argand.cache import folder
from argand.cli import options, terminal, tuning
from argand.cli.feeds import Inputs
from argand.cli.measure import duration
from argand.cli.random_feeds import random_feeds, suspecting
from argand.deploy.examples import first_that_runs
from argand.types.errors import Fail


def prepare(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    shapes: options.Shapes = None,
    deterministic: Annotated[
        bool, typer.Option("--deterministic", help="For sessions that set use_deterministic_compute.")
    ] = False,
    ops: options.Ops = None,
    tune: Annotated[
        bool, typer.Option("--tune", help="Time the compiler's choices, and keep the best.")
    ] = False,
    seconds: Annotated[float, typer.Option(min=0, help="How long --tune goes on trying.")] = 60,
    threads: options.Threads = 0,
) -> None:
    """Compile a model into the cache, so that later processes start at once.

    The code serves every size that the model leaves open. Inputs or shapes add the fastest code for those.
    """
    cache = _writable_cache()
    opened = partial(options.open_session, model, ops, threads, deterministic)
    session = opened()
    if tune:
        _check_tunable(session, bool(arguments or shapes), deterministic)
    stream = None
    with contextlib.suppress(argand.InvalidArgument):  # The model has no state.
        stream = session.stream()  # Its steps may have code of their own.
    with terminal.spinner("Compiling"):
        if arguments or shapes:
            inputs = Inputs(arguments, session, session.get_inputs())
            feeds = inputs.feeds()
            with suspecting(made := random_feeds(inputs, feeds, shapes)):
                session.prepare(feeds := feeds | made)
        else:
            feeds = _feeds_that_run(session)
            if stream:
                # Its first state may be the caller's to set.
                with contextlib.suppress(argand.InvalidArgument):
                    stream.run(None, {each.name: feeds[each.name] for each in stream.inputs})
        for output in session.get_outputs():
            output.shape  # noqa: B018  (It is inferred, and kept for the clients that ask.)
    is_cached = session.router.has_cached_all()
    if is_cached and tune:
        is_cached = _tuned(opened, feeds, seconds)
    if not is_cached:
        raise Fail(
            f"{str(cache)!r} did not take all of the code. Free some space, or raise ARGAND_CACHE_MB, "
            "which must be twice the size of the weights"
        )
    for work in session.router.work():
        if work.reason is not None:
            terminal.notice("note", f"each start must still read the model, for a node on {work}")
            break
    size = sum(file.stat().st_size for file in cache.iterdir())
    terminal.say(f"{model.name} is prepared. The cache, {cache.parent}, holds {size / 1e6:.1f} MB.")


def _check_tunable(session: argand.InferenceSession, has_sizes: bool, deterministic: bool) -> None:
    if deterministic:
        raise Fail("timings may not bear on a deterministic session's code. Drop --tune or --deterministic")
    if not session.router.lists_plans:
        raise Fail(
            "a model with operators of your own cannot be tuned, as no file fixes its code. Drop --tune"
        )
    for each in () if has_sizes else session.get_inputs():
        if not all(isinstance(size, int) for size in each.shape or ()):
            raise Fail(f"--tune needs the usual sizes of {each.name!r}. Give inputs, or --shape")


def _tuned(opened: tuning.Opener, feeds: dict[str, Any], seconds: float) -> bool:
    """Whether the cache took the best plan."""
    with terminal.spinner("Tuning"):
        outcome = tuning.tune(opened, feeds, seconds)
    before, after = duration(outcome.plain_seconds), duration(outcome.seconds)
    found = f"A run went from {before} to {after}" if outcome.choices else f"Nothing beats {before}"
    terminal.say(f"{found}. Trials: {outcome.trials}. Choices changed: {len(outcome.choices)}.")
    engine = outcome.session.router.main.engine
    return bool(engine and engine.shelve())


def _writable_cache() -> Path:
    """A new one in a folder that was named is for shipping, and so is as readable as any other output."""
    try:
        cache = folder.private_folder(mode=0o755 if os.environ.get("ARGAND_CACHE_DIR") else 0o700)
        if not os.access(cache, os.W_OK):
            raise PermissionError(f"{cache} is read-only")
    except OSError as error:
        raise Fail(f"cannot fill the cache: {error}. Set ARGAND_CACHE_DIR to a folder of your own") from None
    return cache


def _feeds_that_run(session: argand.InferenceSession) -> dict[str, Any]:
    try:
        return first_that_runs(session.router.graph, partial(session.run, None))[0]
    except argand.InvalidArgument as error:
        error.add_note("Give inputs that suit it, or their sizes with --shape.")
        raise
