"""The schemas of one card with what they refer to. A definition that many of them share is worked on once."""

import json
import re
import secrets
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.references import LOCAL, Flattener, points_into_card, referenced_urls

TIME_LIMIT = 2.0  # seconds of CPU for following all the references of a card
_PREFIX = f"{secrets.token_hex(6)}-"  # no card holds it, so names can be found in a definition's text
_NAME = re.compile(rf"{_PREFIX}\d+")

Trim = Callable[[Json], Json]


class Bundle(NamedTuple):
    schema: Json
    missing: set[str]  # the references that could not be followed
    unfetched: set[str]  # those of them whose document is not there
    size: int = 0  # the characters that were folded in


class Bundler:
    """Safe to share between threads."""

    def __init__(self, base: str, documents: Mapping[str, Json], card: JsonObject) -> None:
        self._base, self._documents, self._card = base, documents, card
        self._lock = threading.Lock()
        self._roots: dict[int, tuple[Json, str | None]] = {}  # by id(), so each entry holds on to its schema
        self._texts: dict[str, str] = {}

    @cached_property
    def flattener(self) -> Flattener:
        return Flattener(self._base, self._documents, self._card, _PREFIX, seconds=TIME_LIMIT)

    def root(self, schema: Json) -> str | None:
        """The name of its definition, or None if the schema needs nothing outside itself. Raises ValueError."""
        with self._lock:
            if id(schema) not in self._roots:
                reaches_out = isinstance(schema, dict) and (
                    referenced_urls(schema, self._base) or points_into_card(schema, self._card)
                )
                self._roots[id(schema)] = schema, self.flattener.add(schema) if reaches_out else None
            return self._roots[id(schema)][1]

    def _text(self, name: str, trim: Trim | None) -> str:
        definition = self.flattener.definitions[name]
        if trim:
            return json.dumps(trim(definition))
        if name not in self._texts:
            self._texts[name] = json.dumps(definition)
        return self._texts[name]

    def bundle(self, schema: Json) -> Bundle:
        """The schema with only local references. Raises ValueError."""
        root = self.root(schema)
        return Bundle(schema, set(), set()) if root is None else self.bundle_of(root)

    def bundle_of(self, root: str, trim: Trim | None = None) -> Bundle:
        """The same for a definition, with each that it reaches as `trim` leaves it."""
        links, names, reached, texts = self.flattener.links, {root: "ref0"}, [root], []
        for name in reached:
            texts.append(self._text(name, trim))
            for target in _NAME.findall(texts[-1]) if trim else links[name].targets:
                if target not in names:
                    names[target] = f"ref{len(names)}"
                    reached.append(target)
        # Named afresh, so that equal schemas give equal bundles whatever else the card holds.
        text = _NAME.sub(lambda found: names[found[0]], ",".join(texts))
        definitions = dict(zip(names.values(), json.loads(f"[{text}]"), strict=True))
        whole = definitions["ref0"] if f'"{LOCAL}ref0"' in text else definitions.pop("ref0")
        return Bundle(
            {**whole, "$defs": definitions} if definitions and isinstance(whole, dict) else whole,
            {reference for name in reached for reference in links[name].missing},
            {reference for name in reached for reference in links[name].unfetched},
            len(text),
        )
