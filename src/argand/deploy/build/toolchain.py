"""The system's C compiler, which wraps the generated objects and links them."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from argand.program.target import Target
from argand.types.errors import Fail, Unsupported

_SYSTEM_LIBRARIES = ("-pthread", "-lm")
_LAST_LINES = 20


@dataclass(frozen=True)
class Toolchain:
    compiler: list[str]
    archiver: str
    is_cross: bool

    def libraries(self, name: str, source: Path, objects: Sequence[Path], folder: Path) -> None:
        """Make the static and the shared library in `folder`, both of the same objects."""
        wrapper = source.with_suffix(".o")
        flags = ["-std=gnu11", "-O2", "-fPIC", "-fvisibility=hidden", "-I", str(folder.parent / "include")]
        _run([*self.compiler, *flags, "-c", source.name, "-o", wrapper], source.parent)
        _run([self.archiver, "rcsD", folder / f"lib{name}.a", wrapper, *objects], folder)
        flags = ["-shared", f"-Wl,-soname,lib{name}.so,--no-undefined,-z,noexecstack"]
        _run([*self.compiler, *flags, "-o", f"lib{name}.so", wrapper, *objects, *_SYSTEM_LIBRARIES], folder)

    def plugin(self, name: str, source: Path, folder: Path) -> None:
        """Make ORT's plug-in in `folder`. It takes in the static library, and exports none of that."""
        flags = ["-std=gnu11", "-O2", "-fPIC", "-shared", "-I", str(folder.parent / "include")]
        flags += ["-Wl,--exclude-libs,ALL,--no-undefined,-z,noexecstack,-z,nodelete"]
        files = ["-o", f"lib{name}_ort.so", str(source), f"lib{name}.a"]
        _run([*self.compiler, *flags, *files, *_SYSTEM_LIBRARIES], folder)

    def program(self, source: Path, include: Path, library: Path, program: Path) -> None:
        _run(
            [*self.compiler, "-I", include, source, library, *_SYSTEM_LIBRARIES, "-o", program],
            program.parent,
        )


def find_toolchain(target: Target, compiler: str | None) -> Toolchain:
    """Without a `compiler`: `CC` or `cc` for this architecture, and GCC's cross compiler for another."""
    architecture = target.triple.partition("-")[0]
    if "linux" not in target.triple:
        raise Unsupported(
            f"libraries are built for Linux, not for {target.triple}. Name a `cpu`, and a compiler for Linux"
        )
    is_cross = (architecture, "Linux") != (platform.machine(), platform.system())
    usual = f"{architecture}-linux-gnu-gcc" if is_cross else os.environ.get("CC") or "cc"
    command = shlex.split(compiler or usual)
    if not command or not (found := shutil.which(command[0])):
        package = f"gcc-{architecture.replace('_', '-')}-linux-gnu" if is_cross else "gcc"
        raise Fail(
            f"building needs a C compiler for {architecture}, and {compiler or usual!r} was not found. "
            f"Install one (on Debian: apt install {package}), or name it with --compiler"
        )
    command[0] = os.path.abspath(found)
    if not (machine := _run([*command, "-dumpmachine"])).startswith(architecture):
        raise Fail(f"{compiler or usual!r} compiles for {machine}, and the library is for {architecture}")
    if not (archiver := shutil.which(_run([*command, "-print-prog-name=ar"]))):
        raise Fail("building a library needs `ar`, which was not found. Install binutils")
    return Toolchain(command, os.path.abspath(archiver), is_cross)


def _run(command: Sequence[str | Path], folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = "\n".join(done.stderr.splitlines()[-_LAST_LINES:])
        raise Fail(f"{Path(command[0]).name} failed with status {done.returncode}:\n{said}")
    return done.stdout.strip()
