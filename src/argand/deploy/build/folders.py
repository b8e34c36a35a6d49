"""The folder of a library for C and C++, the check of its example, and its move into place."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from argand.deploy.build.sources import TEMPLATES, Sources
from argand.deploy.build.toolchain import Toolchain
from argand.types.errors import Fail, InvalidArgument

_MARKS = {"CMakeLists.txt": b"# Written by argand build", "argand.mjs": b"// Written by argand build"}
"""How a file begins in a folder that may be built over."""

_PRIVATE_HEADERS = (
    "tables.h",
    "system.h",
    "held.h",
    "operators.h",
    "sessions.h",
    "runs.h",
    "streams.h",
    "signals.h",
)

_CANNOT_RUN_HERE = 77
"""The example's exit status on a processor that lacks the library's instructions."""


def compile_library(sources: Sources, toolchain: Toolchain, include: Path, scratch: Path) -> list[Path]:
    """Write the C headers, and give all the library's objects."""
    (headers := include / "argand").mkdir(parents=True)
    shutil.copyfile(TEMPLATES / "argand.h", headers / "argand.h")
    for private in _PRIVATE_HEADERS:
        shutil.copyfile(TEMPLATES / private, scratch / private)
    sources.write("model.h.in", headers / f"{sources.name}.h")
    sources.write("library.c.in", scratch / "library.c")
    generated = sorted(scratch.glob("*.o"))
    return [toolchain.compiled(scratch / "library.c", include), *generated]


def write_folder(sources: Sources, toolchain: Toolchain, folder: Path, scratch: Path) -> None:
    name, headers = sources.name, folder / "include" / "argand"
    objects = compile_library(sources, toolchain, headers.parent, scratch)
    package, pkgconfig = folder / "lib" / "cmake" / name, folder / "lib" / "pkgconfig"
    for path in (package, pkgconfig, folder / "example"):
        path.mkdir(parents=True)
    for path in (headers / "argand.hpp", folder / "example" / "recording.h"):
        shutil.copyfile(TEMPLATES / path.name, path)
    for template, path in {
        "model.hpp.in": headers / f"{name}.hpp",
        "example.c.in": folder / "example" / "example.c",
        "example.cpp.in": folder / "example" / "example.cpp",
        "CMakeLists.txt.in": folder / "CMakeLists.txt",
        "config.cmake.in": package / f"{name}-config.cmake",
        "model.pc.in": pkgconfig / f"{name}.pc",
    }.items():
        sources.write(template, path)
    toolchain.archive(name, objects, folder / "lib")
    toolchain.link(name, objects, folder / "lib")


def verified(sources: Sources, toolchain: Toolchain, folder: Path, scratch: Path) -> bool:
    """Whether the example could run here. It runs for each kind of processor that this one is of."""
    if toolchain.is_cross:
        return False
    program, library = scratch / "example.exe", folder / "lib" / f"lib{sources.name}.a"
    toolchain.program(folder / "example" / "example.c", folder / "include", library, program)
    variables = sources.hosted.environment() if sources.hosted else {}
    return all(agrees([program], ARGAND_CPU=kind.name, **variables) for kind in sources.kinds)


def agrees(example: Sequence[str | Path], **variables: str) -> bool:
    """False if the example cannot run on this processor. Raises `Fail` if it runs and does not agree."""
    done = subprocess.run(
        example, env=os.environ | variables, capture_output=True, text=True, errors="replace"
    )
    if done.returncode not in (0, _CANNOT_RUN_HERE):
        raise Fail(
            f"the library does not agree with the model, so nothing was written (status {done.returncode}):\n"
            f"{done.stdout}{done.stderr}"
            "If the model magnifies rounding errors, allow for that with --tolerance"
        )
    return done.returncode == 0


@contextmanager
def staged(folder: Path) -> Iterator[tuple[Path, Path]]:
    """A draft of the folder, and one for scratch. The draft moves into place if the block raises nothing."""
    folder = folder.absolute()
    try:
        nearest = next(filter(Path.exists, [folder, *folder.parents]))
        with tempfile.TemporaryDirectory(prefix=".argand-", dir=nearest) as temporary:
            draft, scratch = Path(temporary, "draft"), Path(temporary, "scratch")
            scratch.mkdir()
            yield draft, scratch
            if folder.exists():
                _move_into(draft, folder)
            else:
                folder.parent.mkdir(parents=True, exist_ok=True)
                draft.rename(folder)
    except OSError as error:
        if error.errno is None:  # One of Argand's own, such as a missing model.
            raise
        raise Fail(f"cannot build in {str(folder)!r}: {error.strerror}") from error


def _move_into(draft: Path, folder: Path) -> None:
    """Over the files of an earlier build, and beside any others."""
    files = {path: folder / path.relative_to(draft) for path in sorted(draft.rglob("*")) if path.is_file()}
    marked = [(folder / name, mark) for name, mark in _MARKS.items() if (draft / name).exists()]
    is_ours = all(path.is_file() and path.read_bytes().startswith(mark) for path, mark in marked)
    for path in files.values():
        blocked = any(parent.exists() and not parent.is_dir() for parent in path.parents)
        if blocked or path.is_dir() or (path.exists() and not is_ours):
            raise InvalidArgument(
                f"a file that no build wrote is in the way of {str(path)!r}. Choose another folder"
            )
    for source, path in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        os.replace(source, path)
