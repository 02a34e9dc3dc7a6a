"""Peers and needs as TOML, for keeping in git. It holds references to credentials, never their values."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from cardwatch.cards.document import Json, parse_json, write_json
from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError, Note
from cardwatch.net.addresses import parse_address
from cardwatch.operations.address_secrets import split_address
from cardwatch.operations.entries import Contents, Entry
from cardwatch.operations.names import checked_name
from cardwatch.settings.config import Reader, as_table, as_text, as_texts, parse_toml, read_table
from cardwatch.settings.fields import Setting
from cardwatch.store.agents import Agent
from cardwatch.store.settings import PEER_SETTINGS, UNSET, Settings, checked
from cardwatch.text import listing, shorten

_HEADING = "# Peers and needs for cardwatch. Load them with `cardwatch import FILE`.\n"
_ROWS = {row.key: row for row in PEER_SETTINGS}
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_ENDLESS_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}\.){{16}}", re.MULTILINE)
"""tomllib takes quadratic time and memory over the parts of a dotted key."""


def peer_table(agent: Agent) -> dict[str, Any]:
    """The address, the interval, and what else is not as it is by default."""
    table = {"address": agent.address}
    for row in PEER_SETTINGS:
        value = getattr(agent.settings, row.name)
        if row.name == "interval" or value != getattr(UNSET, row.name):
            table[row.key] = row.kind.dump(value)
    if "origin" in table and table["origin"] == parse_address(agent.address).origin:
        del table["origin"]
    return table


def need_table(need: Need) -> dict[str, Any]:
    unset = Need("", "")
    return {
        each.name: value for each in fields(need) if (value := getattr(need, each.name)) != getattr(unset, each.name)
    }


def _escaped(match: re.Match[str]) -> str:
    return match[0] if match[0].isprintable() else f"\\U{ord(match[0]):08x}"


def write_toml(peers: Iterable[Agent], needs: Iterable[Need]) -> str:
    parts = [_HEADING, *(tomli_w.dumps({"peers": {agent.name: peer_table(agent)}}) for agent in peers)]
    for table in map(need_table, needs):
        if "samples" in table:  # as JSON text, since TOML has no null
            table["samples"] = [write_json(sample, compact=True).decode() for sample in table["samples"]]
        parts.append("[[needs]]\n" + tomli_w.dumps(table))
    # A skill id is a peer's text, and tomli_w escapes only what TOML demands.
    return re.sub(r"[^\n -~]", _escaped, "\n".join(parts))


def _as_list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise CardwatchError("expected a list")
    return value


def _as_sample(value: object) -> Json:
    try:
        return parse_json((value if isinstance(value, str) else json.dumps(value)).encode())
    except TypeError:
        raise CardwatchError("JSON has no dates; put it in quotes") from None


_NEED_READERS: dict[str, Reader] = {
    **dict.fromkeys(("agent", "peer", "skill", "version", "binding"), as_text),
    **dict.fromkeys(("scopes", "capabilities"), as_texts),
    "samples": lambda value: tuple(map(_as_sample, _as_list(value))),
}


def _reader(row: Setting, folder: Path) -> Reader:
    return lambda value: row.kind.load(value, folder)


class _Reading:
    def __init__(self, defaults: Settings, folder: Path | None) -> None:
        self._defaults, self._fetched = defaults, folder is None
        base = folder or Path()
        self._readers: dict[str, Reader] = {
            "address": lambda value: split_address(as_text(value), references=not self._fetched, folder=base),
            **{key: _reader(row, base) for key, row in _ROWS.items()},
        }
        self._shared: dict[str, Settings] = {}  # most peers have the same settings as many others
        self.contents = Contents()

    def _harmless(self, table: Mapping[str, object], place: str) -> dict[str, object]:
        if refused := [key for key in table if key in _ROWS and not _ROWS[key].from_anyone]:
            self.contents.report(
                place,
                f"left out {listing(refused, 20)}, which a file from a URL may not set; "
                "to trust it, read it and import a local copy",
            )
        return {key: value for key, value in table.items() if key not in refused}

    def _settings(self, values: Mapping[str, Any], origin: str) -> Settings:
        defaults = self._defaults
        given = {_ROWS[key].name: value for key, value in values.items()}
        given["labels"] = (*values.get("labels", ()), *defaults.labels)
        settings = replace(defaults, **given)
        if self._fetched:
            within = min(settings.limit, defaults.limit)
            settings = replace(settings, interval=max(settings.interval, defaults.interval), within=within.word)
        settings = checked(settings, settings.origin or origin)
        if not settings.origin:  # credentials are bound to one address
            self._shared[repr(values)] = settings
        return settings

    def peer(self, name: str, table: object) -> None:
        place = f"peers.{shorten(name)}"
        if not isinstance(table, dict) or "address" not in table:
            raise CardwatchError(f'{place}: it needs address = "..."')
        values = read_table(self._harmless(table, place) if self._fetched else table, self._readers, place)
        address, secrets = values.pop("address")
        try:
            settings = self._shared.get(repr(values)) or self._settings(values, address.origin)
            self.contents.entries.append(Entry(place, address, settings, checked_name(name), secrets=secrets))
        except CardwatchError as error:
            raise CardwatchError.of([error.note], f"{place}: ") from None

    def need(self, number: int, table: object) -> None:
        place = f"need {number}"
        try:
            if not isinstance(table, dict) or not table.keys() >= {"agent", "peer"}:
                raise CardwatchError(f'{place}: it needs agent = "..." and peer = "..."')
            self.contents.needs.append((place, Need(**read_table(table, _NEED_READERS, place))))
        except (CardwatchError, RecursionError):
            peer = table.get("peer") if isinstance(table, dict) else ""
            self.contents.incomplete.add(peer if isinstance(peer, str) else "")
            raise


def read_toml(text: str, source: str, defaults: Settings, folder: Path | None) -> Contents:
    """Without a folder the text is a stranger's, fetched from as far inward as `defaults.within` says."""
    if folder is None and _ENDLESS_KEY.search(text):
        raise CardwatchError(f"{source} has a key of more parts than the limit of 16")
    try:
        document = read_table(parse_toml(text, source), {"peers": as_table, "needs": _as_list}, source)
    except (RecursionError, ValueError):
        raise CardwatchError(f"{source} is nested too deeply, or holds too large a number") from None
    reading = _Reading(defaults, folder)
    parts: Any = (
        (reading.peer, document.get("peers", {}).items()),
        (reading.need, enumerate(document.get("needs", ()), 1)),
    )
    for read, tables in parts:
        for key, table in tables:
            try:
                read(key, table)
            except CardwatchError as error:
                reading.contents.problems.append(Note(shorten(str(error), 400), error.steps))
            except RecursionError:
                reading.contents.report(shorten(str(key)), "it is nested too deeply")
    return reading.contents
