"""JSON from strangers, parsed within limits."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from cardwatch.errors import NotACard
from cardwatch.text import shorten

Json = Any
JsonObject = dict[str, Any]

MAX_BYTES = 2 * 1024 * 1024
MAX_DEPTH = 64
MAX_NUMBER_LENGTH = 400
_MAX_PATH_BYTES = 32 * 1024 * 1024
_ALWAYS_LIGHT = 8 * 1024
_CONTAINERS = (dict, list)
_SORTING = json.JSONEncoder(sort_keys=True, check_circular=False)
TOO_LARGE = "the document is larger than the limit of 2 MiB"
_TOO_DEEP = f"the document is nested deeper than the limit of {MAX_DEPTH}"

_NOT_JSON = {
    **dict.fromkeys("/#", "JSON allows no comments"),
    **dict.fromkeys("'“”", "JSON takes straight double quotes"),
    "`": "remove the Markdown fence",
}


def _refuse_number(text: str) -> NoReturn:
    raise NotACard(f"the number {shorten(text, 20)} is beyond the limit of what JSON readers can hold")


def _integer(text: str) -> int:
    return int(text) if len(text) <= MAX_NUMBER_LENGTH else _refuse_number(text)


def _real(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _refuse_number(text)


def _check_shape(value: Json) -> None:
    """Depth, and the size of all paths together: one long key over many values would multiply in memory."""
    level, path_bytes = [(value, 0)] if isinstance(value, _CONTAINERS) else [], 0
    for _ in range(MAX_DEPTH + 1):
        if not level:
            return
        containers, level = level, []
        for item, length in containers:
            path_bytes += length * len(item)
            if isinstance(item, dict):
                for key, child in item.items():
                    path_bytes += len(key)
                    if isinstance(child, _CONTAINERS):
                        level.append((child, length + len(key)))
            else:
                level += [(child, length) for child in item if isinstance(child, _CONTAINERS)]
        if path_bytes > _MAX_PATH_BYTES:
            raise NotACard("the document's keys are too long for its many values: its paths pass the limit of 32 MiB")
    raise NotACard(_TOO_DEEP)


def _cause(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if found in ("}", "]") and error.doc[: error.pos].rstrip().endswith(","):
        return "JSON allows no trailing comma"
    return _NOT_JSON.get(found, error.msg)


def parse_json(body: bytes, duplicates: list[str] | None = None) -> Json:
    """The value in body. Names that occur twice in one object are added to duplicates; the last value wins."""
    if len(body) > MAX_BYTES:
        raise NotACard(TOO_LARGE)

    def to_object(pairs: list[tuple[str, Json]]) -> JsonObject:
        members = dict(pairs)
        if duplicates is not None and len(members) < len(pairs):
            duplicates.extend(name for name, count in Counter(name for name, _ in pairs).items() if count > 1)
        return members

    hook = None if duplicates is None else to_object
    try:
        value = json.loads(
            body, object_pairs_hook=hook, parse_int=_integer, parse_float=_real, parse_constant=_refuse_number
        )
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise NotACard("the document is empty") from None
        if error.doc.lstrip().startswith("<"):
            raise NotACard("the document is HTML or XML, not JSON") from None
        raise NotACard(f"broken JSON at line {error.lineno}, column {error.colno}: {_cause(error)}") from None
    except UnicodeDecodeError as error:
        raise NotACard(f"the document is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except RecursionError:
        raise NotACard(_TOO_DEEP) from None
    if len(body) > _ALWAYS_LIGHT or body.count(b"{") + body.count(b"[") > MAX_DEPTH:
        _check_shape(value)
    return value


def shadowed_members(body: bytes) -> list[tuple[str, Json]]:
    """The names and values that a later member of the same name hides, in a body that parse_json took."""
    hidden: list[tuple[str, Json]] = []

    def to_object(pairs: list[tuple[str, Json]]) -> JsonObject:
        members = dict(pairs)
        earlier = [pair for pair in pairs if pair[1] is not members[pair[0]]]
        kept = {name: fingerprint(members[name]) for name in dict(earlier)}
        hidden.extend((name, value) for name, value in earlier if fingerprint(value) != kept[name])
        return members

    json.loads(body, object_pairs_hook=to_object)
    return hidden


def write_json(value: Json, *, compact: bool = False) -> bytes:
    text = json.dumps(
        value, ensure_ascii=False, indent=None if compact else 2, separators=(",", ":" if compact else ": ")
    )
    # A lone surrogate has no UTF-8 form; backslashreplace happens to write its JSON escape.
    return text.encode(errors="backslashreplace")


def fingerprint(value: Json) -> str:
    """Equal for equal values, whatever the key order. Unlike ==, it tells true from 1."""
    return _SORTING.encode(value)


def child_path(path: str, key: str | int) -> str:
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def path_keys(path: str) -> list[str]:
    if "~" not in path:
        return path.split("/")[1:]
    return [key.replace("~1", "/").replace("~0", "~") for key in path.split("/")[1:]]


def value_at(document: Json, path: str, default: Json = None) -> Json:
    """The value at a JSON Pointer."""
    for key in path_keys(path):
        if isinstance(document, dict) and key in document:
            document = document[key]
        elif isinstance(document, list) and key.isdecimal() and len(key) < 10 and int(key) < len(document):
            document = document[int(key)]
        else:
            return default
    return document


def leaves(value: Json, path: str = "", *, indexed: bool = True) -> Iterator[tuple[str, Json]]:
    """Every scalar with its pointer. Without indexes, the items of a list share its path."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from leaves(member, child_path(path, key), indexed=indexed)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}/{index}" if indexed else path, indexed=indexed)
    else:
        yield path, value
