"""Full-text search over the skills of every current card."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from cardwatch.cards.model import Card, Skill
from cardwatch.store.agents import one_line
from cardwatch.store.database import Table

_INDEXED = ("skill", "name", "description", "keywords", "has_schema", "extended")
_HITS = "SELECT skills.agent, skills.skill, skills.name, skills.description, skills.extended FROM skills"
_MATCHING = f"{_HITS} JOIN skills_fts ON skills_fts.rowid = skills.id WHERE skills_fts MATCH ?"
_BY_RELEVANCE = "ORDER BY bm25(skills_fts, 8, 6, 2, 3, 1)"


class SkillHit(NamedTuple):
    agent: str
    id: str
    name: str
    description: str
    extended: bool = False


def _terms(text: str) -> list[str]:
    """Quoted here, because FTS5 reads punctuation as syntax."""
    return [f'"{word}"*' for word in re.findall(r"[^\W_]+", text)[:32]]


def _row(skill: Skill) -> tuple[str, str, str, str, bool, bool]:
    arguments = skill.input_schema.get("properties") if isinstance(skill.input_schema, dict) else None
    keywords = " ".join([*skill.tags, *(arguments if isinstance(arguments, dict) else ()), *skill.examples])
    description, keywords = (one_line(" ".join(text.split()), 4000) for text in (skill.description, keywords))
    return (
        one_line(skill.id),
        one_line(skill.name),
        description,
        keywords,
        skill.input_schema is not None,
        skill.extended,
    )


class Skills(Table):
    def index(self, agent_id: int, agent: str, card: Card) -> None:
        """Only the skills that differ are written, since the index is the costly part."""
        sql = f"SELECT {', '.join(_INDEXED)}, id FROM skills WHERE agent_id = ?"
        stored = {row[:-1]: row[-1] for row in self._db.rows(sql, agent_id)}
        wanted = dict.fromkeys(map(_row, card.skills))
        if gone := [id_ for row, id_ in stored.items() if row not in wanted]:
            self._db.write("DELETE FROM skills WHERE id IN (SELECT value FROM json_each(?))", json.dumps(gone))
        new = [(agent_id, agent, *row) for row in wanted if row not in stored]
        self._db.insert_many("skills", ("agent_id", "agent", *_INDEXED), new)

    def search(self, words: str, most: int) -> list[SkillHit]:
        """Skills that have every word as a prefix, best first. No words at all lists skills."""
        if terms := _terms(words):
            rows = self._db.rows(f"{_MATCHING} {_BY_RELEVANCE} LIMIT ?", " ".join(terms), most)
        else:
            rows = [] if words.strip() else self._db.rows(f"{_HITS} ORDER BY agent_id LIMIT ?", most)
        return list(map(SkillHit._make, rows))

    def agents_with(self, words: str) -> set[int]:
        terms = _terms(words)
        sql = "SELECT agent_id FROM skills WHERE id IN (SELECT rowid FROM skills_fts WHERE skills_fts MATCH ?)"
        query = f"{{skill name description keywords}} : ({' '.join(terms)})"
        return {row[0] for row in self._db.rows(sql, query)} if terms else set()

    def resembling(self, words: Iterable[str], other_than: int, most: int) -> list[SkillHit]:
        """Other agents' skills that have an input schema, those that share most of the words first."""
        terms = _terms(" ".join(words)) or ['""']
        sql = f"{_MATCHING} AND has_schema AND agent_id != ? {_BY_RELEVANCE} LIMIT ?"
        rows = self._db.rows(sql, " OR ".join(terms), other_than, most)
        rows += self._db.rows(f"{_HITS} WHERE has_schema AND agent_id != ? LIMIT ?", other_than, most - len(rows))
        return list(map(SkillHit._make, dict.fromkeys(rows)))
