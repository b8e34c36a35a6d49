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
from argand.cli import options, terminal
from argand.cli.feeds import Inputs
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
) -> None:
    """Compile a model into the cache, so that later processes start at once.

    The code serves every size that the model leaves open. Inputs or shapes add the fastest code for those.
    """
    cache = _writable_cache()
    session = options.open_session(model, ops, deterministic=deterministic)
    stream = None
    with contextlib.suppress(argand.InvalidArgument):  # The model has no state.
        stream = session.stream()  # Its steps may have code of their own.
    with terminal.spinner("Compiling"):
        if arguments or shapes:
            inputs = Inputs(arguments, session, session.get_inputs())
            feeds = inputs.feeds()
            with suspecting(made := random_feeds(inputs, feeds, shapes)):
                session.prepare(feeds | made)
        else:
            feeds = _feeds_that_run(session)
            if stream:
                with contextlib.suppress(
                    argand.InvalidArgument
                ):  # Its first state may be the caller's to set.
                    stream.run(None, {each.name: feeds[each.name] for each in stream.inputs})
        for output in session.get_outputs():
            output.shape  # noqa: B018  (It is inferred, and kept for the clients that ask.)
    if not session.router.has_cached_all():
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
