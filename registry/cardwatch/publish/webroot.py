"""Writing served documents into a web root."""

import contextlib
import math
import time
from collections.abc import Mapping
from pathlib import Path

from cardwatch.files import write_atomically
from cardwatch.net.addresses import CARD_PATH, KEYS_PATH, OLD_CARD_PATH


def with_old_name(served: Mapping[str, bytes]) -> dict[str, bytes]:
    """Each card also under its old file name. Key sets come first, so that no card is ever ahead of its keys."""
    keys = {path: body for path, body in served.items() if path.endswith(KEYS_PATH)}
    old = {
        path.removesuffix(CARD_PATH) + OLD_CARD_PATH: body for path, body in served.items() if path.endswith(CARD_PATH)
    }
    return {**keys, **served, **old}


def _write(path: Path, body: bytes) -> None:
    mtime = math.floor(time.time())
    if path.exists():
        if path.read_bytes() == body:
            return
        # nginx makes its ETag of whole seconds and size, so each publish needs a second of its own.
        mtime = max(mtime, math.floor(path.stat().st_mtime) + 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, body, mtime=mtime)


def write_web_root(root: Path, served: Mapping[str, bytes]) -> None:
    for path, body in with_old_name(served).items():
        _write(root / path.lstrip("/"), body)


def withdraw(root: Path, paths: list[str]) -> None:
    """Remove what we served at these paths, and nothing that we did not put there."""
    for path in reversed(with_old_name(dict.fromkeys(paths, b""))):
        file = root / path.lstrip("/")
        file.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            file.parent.rmdir()
            if file.parent.parent != root:
                file.parent.parent.rmdir()
