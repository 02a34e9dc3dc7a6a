"""The operator's own programs: the editor and the clipboard."""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App

from cardwatch.errors import CardwatchError
from cardwatch_tui.live.backend import tell

_EDITOR_VARIABLES = ("CARDWATCH_EDITOR", "VISUAL", "EDITOR")
_CLIPBOARD_TOOLS = (("", ["pbcopy"]), ("WAYLAND_DISPLAY", ["wl-copy"]), ("DISPLAY", ["xclip", "-selection", "c"]))


def _run_editor(command: str, path: Path) -> str:
    """Why it failed, if it did."""
    try:
        code = subprocess.call([*shlex.split(command), str(path)])
    except (OSError, ValueError) as error:
        return f"cannot run the editor '{command}': {getattr(error, 'strerror', error)}; set EDITOR"
    return f"the editor ended with status {code}, so nothing was saved" if code else ""


def edit(app: App[Any], body: bytes, name: str) -> bytes:
    """A copy of the body, as the operator leaves it in their editor."""
    command = next(filter(None, (os.environ.get(each, "").strip() for each in _EDITOR_VARIABLES)), "vi")
    with tempfile.TemporaryDirectory(prefix="cardwatch-") as folder:
        path = Path(folder, f"{name}.json")
        path.write_bytes(body)
        # An exception inside suspend() would leave the terminal unrestored.
        with contextlib.nullcontext() if app.is_headless else app.suspend():
            problem = _run_editor(command, path)
        if problem:
            raise CardwatchError(problem)
        return path.read_bytes()


def _copy_natively(text: str) -> None:
    for variable, command in _CLIPBOARD_TOOLS:
        if (not variable or os.environ.get(variable)) and shutil.which(command[0]):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                nowhere = subprocess.DEVNULL
                subprocess.run(command, input=text.encode(), stdout=nowhere, stderr=nowhere, timeout=2)
            return


def copy(app: App[Any], text: str, what: str) -> None:
    """Both through the terminal, which works over SSH, and through the desktop, for terminals that ignore that."""
    app.copy_to_clipboard(text)
    if not app.is_headless:
        app.run_worker(lambda: _copy_natively(text), thread=True, exit_on_error=False)
    tell(app, f"Copied {what}.")
