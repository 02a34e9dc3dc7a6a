"""Which schemas of a card need a proof at all, found in one pass over the definitions that they share."""

from collections import defaultdict
from enum import IntEnum

from cardwatch.cards.document import Json, fingerprint
from cardwatch.cards.references import LOCAL, PROSE, Flattener, map_inner_schemas
from cardwatch.cards.schema_drafts import MAPS_OF_SCHEMAS

Pair = tuple[str, str]
PAIRS_PER_DEFINITION = 8  # honest cards have about one; two rings of definitions can have the product of their sizes


class Difference(IntEnum):
    NONE = 0
    PROSE = 1
    OTHER = 2


class Outline:
    """A definition's text without the names that it refers to, with and without its prose."""

    def __init__(self, definition: Json) -> None:
        self.targets: list[str] = []
        self._prose: list[Json] = []
        self.text = fingerprint(self._bare(definition))
        self.prose = fingerprint(self._prose)

    def _bare(self, schema: Json) -> Json:
        if not isinstance(schema, dict):
            return schema
        self._prose.append({keyword: schema[keyword] for keyword in PROSE.intersection(schema)})
        bare = {keyword: schema[keyword] for keyword in sorted(schema.keys() - PROSE)}
        for keyword in MAPS_OF_SCHEMAS.intersection(bare):  # the targets must come in the order of the text
            if isinstance(bare[keyword], dict):
                bare[keyword] = dict(sorted(bare[keyword].items()))
        if isinstance(reference := bare.get("$ref"), str) and reference.startswith(LOCAL):
            self.targets.append(reference.removeprefix(LOCAL))
            bare["$ref"] = LOCAL
        return map_inner_schemas(bare, self._bare)


class SharedDifferences:
    def __init__(self, old: Flattener, new: Flattener) -> None:
        self._old, self._new = old, new
        self._outlines: dict[int, Outline] = {}
        self._known: dict[Pair, Difference] = {}

    def between(self, old: str, new: str) -> Difference:
        """The greatest difference between two definitions and all that they refer to."""
        referrers: defaultdict[Pair, list[Pair]] = defaultdict(list)
        waiting = [(old, new)]
        while waiting:
            if (pair := waiting.pop()) not in self._known:
                self._known[pair], targets = self._own_difference(*pair)
                waiting += targets
                for target in targets:
                    referrers[target].append(pair)
        waiting = list(referrers)
        while waiting:
            pair = waiting.pop()
            for referrer in referrers[pair]:
                if self._known[referrer] < self._known[pair]:
                    self._known[referrer] = self._known[pair]
                    waiting.append(referrer)
        return self._known[old, new]

    def _outline(self, definition: Json) -> Outline:
        if id(definition) not in self._outlines:
            self._outlines[id(definition)] = Outline(definition)
        return self._outlines[id(definition)]

    def _own_difference(self, old: str, new: str) -> tuple[Difference, list[Pair]]:
        olds, news = self._old.definitions, self._new.definitions
        if old not in olds or new not in news:  # a pointer into `$defs` that leads nowhere
            return Difference.NONE if old == new else Difference.OTHER, []
        before, after = self._outline(olds[old]), self._outline(news[new])
        if before.text != after.text or len(self._known) > PAIRS_PER_DEFINITION * (len(olds) + len(news)):
            return Difference.OTHER, []
        own = Difference.NONE if before.prose == after.prose else Difference.PROSE
        return own, list(zip(before.targets, after.targets, strict=True))
