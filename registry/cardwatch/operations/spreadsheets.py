"""Peers in a CSV file, as people save one from a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from cardwatch.errors import CardwatchError
from cardwatch.net.addresses import parse_address
from cardwatch.net.policy import Reach
from cardwatch.operations.address_secrets import split_address
from cardwatch.operations.entries import Contents, Entry
from cardwatch.settings.fields import Changes, words
from cardwatch.store.settings import Settings, checked
from cardwatch.text import listing, shorten
from cardwatch.times import parse_duration

_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50
_ADDRESS = "(?:url|uri|address|endpoint|link|domain|host)s?"
# For each column, the headers that surely mean it, then those that do if there is no such header.
_HEADERS = {
    "address": (rf"(?:agent|peer|card|server|base|mcp|aa|wellknown)*{_ADDRESS}", rf"(?!.*mail).*{_ADDRESS}"),
    "name": ("(?:agent|peer|server)?name", "agent|peer|server|service(?:name)?|title|displayname"),
    "labels": ("labels?", "tags?"),
    "interval": ("(?:poll)?every", "(?:poll(?:ing)?)?interval"),
}
_COMMENT = re.compile(r"(?:^|\s)#\s*\w")

SettingsOf = Callable[[str | None, str | None], tuple[Settings, Changes]]


class Header(NamedTuple):
    separator: str
    row: int  # counted from 1, as a spreadsheet does
    cells: list[str]


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=False)


def _columns(cells: list[str], meaning: str) -> list[int]:
    plain = [re.sub(r"\(.*\)|[^a-z]", "", cell[:80].lower()) for cell in cells]
    matches = ([at for at, cell in enumerate(plain) if re.fullmatch(pattern, cell)] for pattern in _HEADERS[meaning])
    return next(filter(None, matches), [])


def _is_address(cell: str) -> bool:
    with suppress(CardwatchError):
        return "://" in cell or bool(parse_address(cell.strip("\"' ")) and not cell.strip().endswith("."))
    return False


def _could_be_header(cells: list[str]) -> bool:
    if not _columns(cells, "address") or any(map(_COMMENT.search, cells)):
        return False
    return not any(_is_address(word) for cell in cells for word in words(cell[:400].replace(";", " ")))


def find_header(text: str) -> Header | None:
    """Of the first rows, with any separator, the one that names the most columns that we know."""
    found = []
    for separator in _SEPARATORS:
        with suppress(csv.Error):
            for row, cells in enumerate(islice(_rows(text[:100_000], separator), _ROWS_SEARCHED), 1):
                if _could_be_header(cells[:200]):
                    found.append(Header(separator, row, cells))

    def likeness(header: Header) -> tuple[int, int, int]:
        known = sum(bool(_columns(header.cells, meaning)) for meaning in _HEADERS)
        return known, sum(map(bool, header.cells)), header.row

    return max(found, key=likeness, default=None)


def lacks_header(text: str) -> bool:
    """Whether the text has addresses in rows of several cells, and none on a line of its own."""
    lines = [line for line in text[:100_000].splitlines()[:_ROWS_SEARCHED] if not _COMMENT.search(line)]
    rows = [[cell for cell in re.split(f"[{_SEPARATORS}]", line) if cell.strip()] for line in lines]
    with_address = [cells for cells in rows if any(map(_is_address, cells))]
    return bool(with_address) and all(len(cells) > 1 and not _is_one_url(cells) for cells in with_address)


def _is_one_url(cells: list[str]) -> bool:
    """A query may hold a separator."""
    return "://" in cells[0] and "?" in cells[0]


def _layout(header: Header) -> dict[str, int]:
    layout = {}
    for meaning in _HEADERS:
        columns = _columns(header.cells, meaning)
        if len(columns) > 1:
            names = listing(f"'{shorten(header.cells[at].strip(), 40)}'" for at in columns)
            raise CardwatchError(
                f"row {header.row}: the columns {names} could each be the {meaning}; rename all but one"
            )
        if columns:
            layout[meaning] = columns[0]
    return layout


def _settings(defaults: Settings, limit: Reach, labels: str | None, interval: str | None) -> tuple[Settings, Changes]:
    """A row's settings, and those of them that it states. None stands for a column that the table lacks."""
    stated: Changes = {}
    if labels is not None:
        stated["labels"] = tuple(dict.fromkeys((*words(re.sub("[;|]", " ", labels)), *defaults.labels)))
    if interval:
        shortest = 0 if limit == Reach.TYPED else defaults.interval
        stated["interval"] = max(parse_duration(interval), shortest)
    return checked(replace(defaults, **stated), "", defaults) if stated else defaults, stated


def _entry(place: str, row: dict[str, str], settings_of: SettingsOf, limit: Reach) -> Entry:
    if not row["address"]:
        raise CardwatchError("it has no address")
    address, secrets = split_address(row["address"], references=limit == Reach.TYPED)
    settings, stated = settings_of(row.get("labels"), row.get("interval"))
    return Entry(place, address, settings, title=row.get("name", ""), secrets=secrets, stated=stated, keep_title=True)


def read_table(text: str, header: Header, defaults: Settings, limit: Reach) -> Contents:
    contents, layout = Contents(), _layout(header)
    settings_of = cache(partial(_settings, defaults, limit))  # most rows share theirs
    rows, number = _rows(text, header.separator), 0
    try:
        for number, cells in enumerate(rows, 1):
            trimmed = [cell.strip().strip("\u200b\ufeff") for cell in cells]
            if number == header.row or cells == header.cells or not any(trimmed) or _COMMENT.match(trimmed[0]):
                continue
            row = {meaning: "".join(trimmed[at : at + 1]) for meaning, at in layout.items()}
            if number > header.row:
                with contents.trying(f"row {number}"):
                    _check_shape(trimmed, header)
                    contents.entries.append(_entry(f"row {number}", row, settings_of, limit))
            elif _is_address(row["address"]) and " " not in row["address"]:
                contents.report(f"row {number}", f"it has an address, but is above the header in row {header.row}")
    except csv.Error as error:
        raise CardwatchError(f"row {number + 1}: {error}") from None
    return contents


def _check_shape(cells: list[str], header: Header) -> None:
    """Either slip would lose part of an address, or whole rows, without a word."""
    if any(cells[len(header.cells) :]):
        raise CardwatchError(
            f"it has more cells than the header; put quotes around a cell that holds {header.separator!r}"
        )
    for cell in cells:
        if any(
            line.count(header.separator) >= len(header.cells) - 1 > 0 and "://" in line
            for line in cell.splitlines()[1:]
        ):
            raise CardwatchError("a quote is not closed, so the rows after it are part of one cell")
