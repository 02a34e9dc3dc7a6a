"""Everything that commands print. Every string passes through `visible`, so a peer's text stays text."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from textwrap import wrap
from typing import TextIO

from cardwatch.model import Change
from cardwatch.text import shorten, visible
from cardwatch_tui.reports import change_rows

Table = list[list[str]]
_NARROWEST, _READABLE, _WIDEST = 20, 36, 48  # of a column
_RED, _GREEN, _YELLOW, _MAGENTA, _CYAN, _DIM, BOLD = "31", "32", "33", "1;35", "36", "2", "1"
_COLOURS = {
    **dict.fromkeys(("breaking", "unreachable", "not-a-card", "invalid", "error", "not served"), _RED),
    "endpoint-down": _RED,
    **dict.fromkeys(("review", "degraded", "overdue", "needs-credentials", "warning", "waiting", "partial"), _YELLOW),
    **dict.fromkeys(("unknown-key", "keys-unreachable", "unconfirmed"), _YELLOW),
    **dict.fromkeys(("ok", "verified", "minor", "live"), _GREEN),
    **dict.fromkeys(("cosmetic", "pending", "paused", "unsigned", "note"), _DIM),
    "security": _MAGENTA,
    "operational": _CYAN,
}


def _coloured(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _paint(text: str, code: str | None) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if code else text


def say(text: str = "", *, style: str | None = None) -> None:
    sys.stdout.write(_paint(visible(text), style if _coloured(sys.stdout) else None) + "\n")


def say_lines(text: str) -> None:
    sys.stdout.write(visible(text, multiline=True).rstrip("\n") + "\n")


def remark(text: str) -> None:
    """For people, and never part of the result."""
    sys.stdout.flush()
    sys.stderr.write(visible(text) + "\n")


def complain(text: str) -> None:
    remark(f"cardwatch: {text}")


def progress(verb: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        sys.stderr.write(f"\r{verb} {done:,} of {total:,}" if done < total else "\r\x1b[K")
        sys.stderr.flush()


def say_json(objects: Iterable[object]) -> None:
    # Pretty only for a person: the indenting encoder is many times slower.
    sys.stdout.write(
        json.dumps(list(objects), indent=2 if sys.stdout.isatty() else None).replace("\x7f", "\\u007f") + "\n"
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _column_width(column: Iterable[str]) -> int:
    return min(max(map(_width, column)), _WIDEST)


def _narrowed(table: Table, spare: Sequence[str], columns: int) -> Table:
    """Without its empty columns, and without as many of the spare ones as it takes to read the last."""
    kept = {column[0]: column for column in zip(*table, strict=True) if any(column[1:])}
    for header in spare:
        sizes = list(map(_column_width, kept.values()))
        if sum(size + 2 for size in sizes[:-1]) + min(sizes[-1], _READABLE) > columns:
            kept.pop(header, None)
    return [list(row) for row in zip(*kept.values(), strict=True)]


def _line(row: Sequence[str], widths: Sequence[int], style: str | None, coloured: bool) -> str:
    cells = (
        _paint(cell, style or _COLOURS.get(cell) if coloured else None) + " " * (width - _width(cell))
        for cell, width in zip(row, widths, strict=True)
    )
    return "  ".join(cells).rstrip()


def _fitted(last: str, room: int, columns: int, clip: bool) -> tuple[str, list[str]]:
    """What stays of the last cell on the row's own line, and the lines that follow it."""
    if _width(last) <= room:
        return last, []
    if room < (_NARROWEST if clip else _READABLE):
        lines = [shorten(last, columns - 4)] if clip else wrap(last, columns - 4, break_on_hyphens=False)
        return "", [" " * 4 + line for line in lines]
    first, *rest = [shorten(last, room)] if clip else wrap(last, room, break_on_hyphens=False) or [""]
    return first, [" " * (columns - room) + line for line in rest]


def say_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    indent: str = "",
    clip: bool = False,
    spare: Sequence[str] = (),
) -> None:
    """Aligned columns. In a pipe nothing is ever cut or left out.

    A terminal that is too narrow loses the `spare` columns, in that order. The last is then cut if `clip` is set, and
    is otherwise wrapped, unless the table has no headers: those hold values to copy.
    """
    table = [["" if cell is None else visible(str(cell)) for cell in row] for row in rows]
    table = [list(headers), *table] if headers else table
    columns, fits = max(shutil.get_terminal_size().columns - len(indent), 40), sys.stdout.isatty()
    if fits and headers and table[1:]:
        table = _narrowed(table, spare, columns)
    widths, coloured = list(map(_column_width, zip(*table, strict=True))), _coloured(sys.stdout)
    room = columns - sum(width + 2 for width in widths[:-1])
    for number, row in enumerate(table):
        more: list[str] = []
        if fits and (headers or clip):
            row[-1], more = _fitted(row[-1], room, columns, clip)
        for line in (_line(row, widths, BOLD if headers and not number else None, coloured), *more):
            sys.stdout.write((indent + line).rstrip() + "\n")


def say_changes(changes: Sequence[Change]) -> None:
    say_table((), change_rows(changes), indent="  ")


def say_document(body: bytes, document: object) -> None:
    """Byte for byte into a pipe or file; on a terminal, indented and with controls spelled out."""
    if sys.stdout.isatty():
        say_lines(json.dumps(document, indent=2, ensure_ascii=False))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(body)
