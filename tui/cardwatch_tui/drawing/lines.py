"""Lines of styled text, measured in terminal cells. No text is ever parsed as markup."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len

from cardwatch.text import visible

Span = tuple[str, str]
"""Text and its roles, such as "error bold", which the theme turns into a style."""
Line = Sequence[Span]
Layout = Callable[[int], Iterable[Line]]
"""Lays a page out at a width. It should be lazy, since a long page is taken a slice at a time."""

BLANK: Line = ()
_CHARACTERS_PER_CELL = 4  # bounds the work on text that is mostly combining marks


def cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def width_of(line: Line) -> int:
    return sum(cells(text) for text, _ in line)


def _head(text: str, width: int, start: int = 0) -> str:
    """As much of the text from `start` as fits."""
    if width <= 0:
        return ""
    if (head := text[start : start + width + 1]).isascii():
        return head[:width]
    most = text[start : start + width * _CHARACTERS_PER_CELL]
    return most[: bisect_right(range(1, len(most) + 1), width, key=lambda end: cell_len(most[:end]))]


def fit(line: Line, width: int, *, right: bool = False, fill: str = "") -> list[Span]:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    shown, room, most = [], width, (width + 1) * _CHARACTERS_PER_CELL
    for raw, role in line:
        text = visible(raw[:most])
        shown.append((text, role))
        room -= cells(text)
    if room < 0:
        whole, shown, room = shown, [], width - 1
        for text, role in whole:
            head = _head(text, room)
            shown.append((head, role))
            room -= cells(head)
            if head != text:
                shown.append(("…" if width > 0 else "", role))
                break
    padding = (" " * room, fill)
    return [padding, *shown] if right else [*shown, padding]


def joined(parts: Iterable[Line], separator: str = "  ") -> list[Span]:
    return [span for part in parts if part for span in ((separator, "muted"), *part)][1:]


def wrap(line: Line, width: int, lead: Line = BLANK, hang: Line | None = None) -> Iterator[Line]:
    """Break at spaces where it can. The first line starts with `lead`, the others with `hang` or as much space."""
    hang = [(" " * width_of(lead), "")] if hang is None else hang
    full = max(width - width_of(hang), 2)
    current, room, fresh = list(lead), max(width - width_of(lead), 2), True
    for raw, role in line:
        text, at = visible(raw), 0
        while at < len(text):
            head = _head(text, room, at)
            if at + len(head) == len(text):
                current.append((head, role))
                room, fresh = room - cells(head), False
                break
            space = len(head) if text[at + len(head)] == " " else head.rfind(" ")
            if space >= 0 and (head[:space].strip() or not fresh):
                head, at = head[:space], at + space + 1
            elif fresh:
                at += len(head) or 1
            else:
                head = ""
            yield [*current, (head, role)]
            current, room, fresh = list(hang), full, True
    if not fresh or not any(text for text, _ in line):
        yield current


def prose(text: str, width: int, role: str = "", lead: Line = BLANK) -> Iterator[Line]:
    for paragraph in filter(str.strip, text.replace("\r\n", "\n").replace("\t", " ").split("\n")):
        yield from wrap([(paragraph, role)], width, lead)


def heading(title: str, width: int, note: str = "") -> Iterator[Line]:
    label: Line = [(title, "primary bold"), (f"  {note} " if note else " ", "muted")]
    yield BLANK
    yield fit([*label, ("─" * max(0, width - width_of(label)), "faint")], width)


def facts(pairs: Iterable[tuple[str, str | Line]], width: int, label_width: int = 13) -> Iterator[Line]:
    """Labelled values. Empty ones are left out, and a label is not repeated."""
    last = ""
    for label, value in pairs:
        if value:
            lead = fit([("" if label == last else label, "muted")], label_width)
            yield from wrap([(value, "")] if isinstance(value, str) else value, width, lead)
            last = label


def beside(left: Iterable[Line], right: Iterable[Line], left_width: int, gap: Line) -> Iterator[Line]:
    for one, other in zip_longest(left, right, fillvalue=BLANK):
        yield [*fit(one, left_width), *gap, *other]


def message(text: str, role: str = "muted") -> Layout:
    return lambda width: prose(text, width, role)
