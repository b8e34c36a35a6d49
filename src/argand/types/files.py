"""Writing a file whole, or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from argand.types.errors import ArgandError, Fail, InvalidArgument


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A path in a scratch folder, whose file takes the place of `path` if the block raises nothing.

    Any other file that is written beside the draft moves too, and first.
    """
    try:
        with tempfile.TemporaryDirectory(prefix=".argand-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            for file in (*set(draft.parent.iterdir()) - {draft}, draft):
                file.replace(path.with_name(file.name))
    except ArgandError:  # `NoSuchFile` is an `OSError` too.
        raise
    except OSError as error:
        raise Fail(f"cannot write {str(path)!r}: {error.strerror or error}") from error


def check_destination(path: Path) -> None:
    """Refuse early what could not be written, so that no long work is lost."""
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidArgument(f"cannot write {str(path)!r}. Name a file in a folder that exists")


def write_whole(path: Path, contents: bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(contents)
