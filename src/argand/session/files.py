"""Writing a file whole, or not at all."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from argand.types.errors import Fail


def write_whole(path: Path, contents: bytes) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".argand-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(contents)
            os.replace(draft, path)
    except OSError as error:
        raise Fail(f"cannot write {str(path)!r}: {error.strerror or error}") from error
