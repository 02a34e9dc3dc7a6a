"""A form that writes a file, and asks before it replaces one."""

from collections.abc import Callable, Sequence
from pathlib import Path

from cardwatch.documents import absolute, write_atomically
from cardwatch.errors import CardwatchError
from cardwatch_tui.live.backend import Backend
from cardwatch_tui.screens.form import Field, Form, Values


def file_form(backend: Backend, title: str, fields: Sequence[Field], content: Callable[[Values], str]) -> Form[Path]:
    """One of the fields is named `file`."""
    warned_of: set[Path] = set()

    def write(values: Values) -> Path:
        if not values["file"]:
            raise CardwatchError("give the file to write")
        path = absolute(values["file"]).resolve()
        if path.is_file() and path not in warned_of:
            warned_of.add(path)
            raise CardwatchError(f"{path} exists. To replace it, press enter again.")
        try:
            write_atomically(path, content(values).encode())
        except OSError as error:
            raise CardwatchError(f"cannot write {path}: {error.strerror}; check the path") from None
        return path

    return Form(backend, title, fields, "Export", write)
