"""Writing a file so that a failure or Ctrl-C leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paribus.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` only if the block ends well."""
    target = Path(path).expanduser().resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".paribus-") as folder:
            scratch = Path(folder, target.name)
            yield scratch
            if target.is_file():
                shutil.copymode(target, scratch)  # a private file stays private
            scratch.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


def write_file(path: str | os.PathLike[str], content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_page(path: str | os.PathLike[str], page: str) -> None:
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (
        ".html",
        ".htm",
    ):
        raise InputError(
            f"path={path!r} must end in .html. For a PDF, print that page from a browser."
        )
    write_file(path, page)
