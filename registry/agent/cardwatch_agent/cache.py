"""The last answer, kept in a file that only this user can have written."""

import contextlib
import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger("cardwatch_agent")
_PLAIN_OPEN = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


def _is_private(status: os.stat_result) -> bool:
    if not hasattr(os, "geteuid"):  # Windows keeps both default folders inside the user's profile
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _default_folders() -> Iterator[Path]:
    with contextlib.suppress(RuntimeError):  # a container's user may have no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cardwatch-agent"
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir()) / f"cardwatch-agent-{os.geteuid() if hasattr(os, 'geteuid') else 0}"


class Cache:
    """Replicas may share it: each write replaces the file whole."""

    def __init__(self, url: str, folder: str | os.PathLike[str] | None) -> None:
        name = hashlib.sha256(url.encode()).hexdigest()[:32]
        self._files = [each / name for each in ([Path(folder)] if folder else _default_folders())]
        self._warned = False

    def read(self, most: int) -> bytes | None:
        found = []
        for path in self._files:
            with (
                contextlib.suppress(OSError),
                open(path, "rb", opener=lambda name, flags: os.open(name, flags | _PLAIN_OPEN)) as file,
            ):
                status = os.fstat(file.fileno())
                if stat.S_ISREG(status.st_mode) and _is_private(status):
                    found.append((status.st_mtime, file.read(most)))
        return max(found)[1] if found else None

    def write(self, content: bytes) -> bool:
        """What cannot be replaced is removed: it would bring back an old degrade, and a full disk may gain the room."""
        for path in self._files:
            for _ in range(2):
                with contextlib.suppress(OSError):
                    _replace(path, content)
                    return True
                with contextlib.suppress(OSError):
                    path.unlink()
        if not self._warned:
            self._warned = True
            log.warning("The published card cannot be kept for a restart: give Published a writable cache_dir.")
        return False


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise
