"""The C compiler that wraps the generated objects and links them: the system's, or the one in `ziglang`."""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from argand.llvm.targets import architecture_named, architecture_of, system_of, this_system
from argand.program.target import Target
from argand.types.errors import Fail

_LAST_LINES = 20


class Customs(NamedTuple):
    """How a system's libraries are named and linked. `{}` is the library's name."""

    zig: str
    """The system in zig's spelling, with the oldest release that is served."""
    shared: str
    compiling: str
    linking: str
    needs: str = ""
    """The system's libraries that a program must link with."""


CUSTOMS = {
    "linux": Customs(
        "linux-gnu.2.17",
        "lib{}.so",
        "-O2 -fPIC -fvisibility=hidden",
        "-shared -O2 -Wl,-soname,lib{}.so,--no-undefined,-z,noexecstack",
        "-pthread -lm",
    ),
    "macos": Customs(
        "macos.11.0",
        "lib{}.dylib",
        "-O2 -fvisibility=hidden -mmacosx-version-min=11.0",
        "-shared -O2 -mmacosx-version-min=11.0 -Wl,-install_name,@rpath/lib{}.dylib",
    ),
    "windows": Customs(
        "windows-gnu", "{}.dll", "-O2 -DARGAND_EXPORTING", "-shared -O2 -s -Wl,--out-implib,{}.lib"
    ),
    "wasm": Customs(
        "wasi",
        "{}.wasm",
        "-O2 -fvisibility=hidden -msimd128 -mbulk-memory",
        "-Os -s -mexec-model=reactor -rdynamic -Wl,--export=malloc,--export=free,-z,stack-size=1048576",
    ),
}


@dataclass(frozen=True)
class Toolchain:
    compiler: list[str]
    archiver: list[str]
    system: str
    is_cross: bool
    own_customs: Customs | None = None
    """Those of a library that needs more than others."""

    @property
    def customs(self) -> Customs:
        return self.own_customs or CUSTOMS[self.system]

    def shared_name(self, name: str) -> str:
        return self.customs.shared.format(name)

    def compiled(self, source: Path, include: Path) -> Path:
        """The object file of a source in a scratch folder."""
        flags = ["-std=gnu11", "-g0", *self.customs.compiling.split(), "-I", str(include)]
        _run([*self.compiler, *flags, "-c", source.name, "-o", f"{source.stem}.o"], source.parent)
        return source.with_suffix(".o")

    def archive(self, name: str, objects: Sequence[Path], folder: Path) -> None:
        modes = "rcs" if self.system == "macos" else "rcsD"
        _run([*self.archiver, modes, folder / f"lib{name}.a", *objects], objects[0].parent)

    def link(self, name: str, objects: Sequence[Path], folder: Path, *more: str) -> Path:
        """Make a shared library in `folder`."""
        flags, scratch = [*self.customs.linking.format(name).split(), *more], objects[0].parent
        _run([*self.compiler, *flags, "-o", self.shared_name(name), *objects, *self._needs], scratch)
        for made in (self.shared_name(name), *[f"{name}.lib"] * (self.system == "windows")):
            os.replace(scratch / made, folder / made)
        return folder / self.shared_name(name)

    def plugin(self, name: str, source: Path, folder: Path) -> Path:
        """Make ORT's plug-in in `folder`. It takes in the static library, which no other may stand in for."""
        source.with_name("plugin.map").write_text("{ global: RegisterCustomOps; local: *; };")
        flags = ["-Wl,--version-script=plugin.map,-z,nodelete"] * (self.system == "linux")
        objects = [self.compiled(source, folder.parent / "include"), folder / f"lib{name}.a"]
        return self.link(f"{name}_ort", objects, folder, *flags)

    def program(self, source: Path, include: Path, library: Path, program: Path) -> None:
        flags = ["-O2", "-s", "-I", str(include)]  # With other options, zig would build its C library again.
        _run([*self.compiler, *flags, source, library, *self._needs, "-o", program], program.parent)

    @property
    def _needs(self) -> list[str]:
        return shlex.split(self.customs.needs)


def find_toolchain(target: Target, compiler: str | None) -> Toolchain:
    """Without a `compiler`: the system's own for this target if there is one, and otherwise zig."""
    architecture, system = architecture_of(target), system_of(target)
    is_cross = (architecture, system) != (architecture_named(platform.machine()), this_system())
    usual = os.environ.get("CC") or "cc"
    if is_cross:
        usual = f"{architecture}-linux-gnu-gcc" if system == "linux" else "zig"
    command = shlex.split(compiler or usual, posix=os.name != "nt") or [""]
    found = None if command == ["zig"] else shutil.which(command[0].strip('"'))
    if not found and compiler in (None, "zig") and (zig := _zig()):
        driver = [zig, "cc", "-target", f"{architecture}-{CUSTOMS[system].zig}"]
        return Toolchain(driver, [zig, "ar"], system, is_cross)
    if not found:
        raise Fail(
            f"building needs a C compiler for {system} on {architecture}, and {compiler or usual!r} was not "
            "found. Install Argand's `build` extra, which brings one for every target (pip install ziglang), "
            "or name one with --compiler"
        )
    command[0] = os.path.abspath(found)
    machine = Target(_run([*command, "-dumpmachine"]), "", "", 0, 0)
    if (architecture_of(machine), system_of(machine)) != (architecture, system):
        raise Fail(
            f"{compiler or usual!r} compiles for {machine.triple}, and the library is for {system} on "
            f"{architecture}"
        )
    if not (archiver := shutil.which(_run([*command, "-print-prog-name=ar"]))):
        raise Fail("building a library needs `ar`, which was not found. Install binutils")
    return Toolchain(command, [os.path.abspath(archiver)], system, is_cross)


def _zig() -> str | None:
    package = importlib.util.find_spec("ziglang")
    return shutil.which("zig", path=os.path.dirname(package.origin)) if package and package.origin else None


def _run(command: Sequence[str | Path], scratch: Path | None = None) -> str:
    # Zig would keep a copy of every library, and would not see that the weights had changed.
    environment = os.environ | ({"ZIG_LOCAL_CACHE_DIR": str(scratch / "zig")} if scratch else {})
    done = subprocess.run(
        command, cwd=scratch, env=environment, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        said = "\n".join(done.stderr.splitlines()[-_LAST_LINES:])
        raise Fail(f"{Path(command[0]).name} failed with status {done.returncode}:\n{said}")
    return done.stdout.strip()
