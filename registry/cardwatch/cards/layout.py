"""A card without its wording. Most edits leave that as it was, and then no client can read the card in a new way."""

from cardwatch.cards.clients import REQUIRED_OF_A_SKILL, is_text
from cardwatch.cards.document import Json, JsonObject
from cardwatch.cards.model import Card

_TEXTS = ("name", "description", "version", "protected", "signature")
_LISTS_OF_TEXTS = ("tags", "examples")
_SCHEMAS = ("inputSchema", "outputSchema")


def _blanked(owner: Json) -> Json:
    """Whether a text is empty still counts."""
    if not isinstance(owner, dict):
        return owner
    return owner | {name: "text" for name in _TEXTS if is_text(owner.get(name)) and owner[name]}


def _is_wording(name: str, value: Json) -> bool:
    if name in _LISTS_OF_TEXTS:
        return isinstance(value, list) and all(map(is_text, value))
    return name in _SCHEMAS or (name in _TEXTS and is_text(value))


def _is_whole(skill: JsonObject) -> bool:
    return all(name in skill for name in REQUIRED_OF_A_SKILL)


def _skill_layouts(skills: list[Json]) -> list[Json]:
    """Every client reads a skill alike that has only an id and wording, so such a one may come and go."""
    layouts = []
    for skill in skills:
        if not (isinstance(skill, dict) and is_text(skill.get("id")) and skill["id"] and _is_whole(skill)):
            layouts.append(skill)
        elif len(rest := {name: value for name, value in skill.items() if not _is_wording(name, value)}) > 1:
            layouts.append(rest)
    return layouts


def _layout(document: JsonObject) -> JsonObject:
    layout: JsonObject = _blanked(document)
    if isinstance(signatures := layout.get("signatures"), list):
        layout["signatures"] = list(map(_blanked, signatures))
    if isinstance(skills := layout.get("skills"), list) and skills:
        layout["skills"] = ("skills", _skill_layouts(skills))
    return layout


def same_layout(old: Card, new: Card) -> bool:
    """Whether they differ at most in wording, version, signatures, skills' schemas and skills that have no more."""
    if any(card.duplicate_members or len(card.skills_by_id) < len(card.skills) for card in (old, new)):
        return False
    if (old.dialect, old.availability) != (new.dialect, new.availability):
        return False
    before, after = _layout(old.document), _layout(new.document)
    # == alone takes true for 1, and overlooks which of two spellings comes last.
    return before == after and repr(before) == repr(after)
