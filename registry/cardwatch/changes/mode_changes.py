"""Changes to the media types that each skill effectively takes and gives."""

from collections import defaultdict
from collections.abc import Iterator

from cardwatch.cards.model import Card, Dialect, Skill
from cardwatch.cards.modes import admitting, mode_key, uncovered
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.text import listing

Modes = tuple[str, ...]


def _differences(side: str, old: Modes, new: Modes, expressible: bool) -> Iterator[tuple[str, str, list[str]]]:
    before, after = set(map(mode_key, old)), set(map(mode_key, new))
    if before and not after:
        if expressible:
            yield "modes-unstated", f"no {side} modes are stated any more", []
        return
    lost, gained = uncovered(before, after), uncovered(after, before)
    if side == "output":
        # Whoever took any image is still served by image/png.
        lost -= {wider for mode in after for wider in admitting(mode)}
    if lost:
        yield f"{side}-mode-removed", f"{side} mode {listing(sorted(lost))} was removed", sorted(lost)
    if gained:
        yield f"{side}-mode-added", f"{side} mode {listing(sorted(gained))} was added", sorted(gained)


def mode_changes(old: Card, new: Card, pairs: list[tuple[Skill, Skill]]) -> Iterator[Change]:
    # Modes that vanish say nothing if the new dialect has no word for them, or the old one only implied them.
    expressible = (new.dialect.official or not old.dialect.official) and (
        old.dialect != Dialect.V01 or "defaultInputModes" in old.document
    )
    for side in ("input", "output"):
        member = f"{side}_modes"
        defaults: tuple[Modes, Modes] = getattr(old, member), getattr(new, member)
        groups: dict[tuple[Modes, Modes], list[str]] = defaultdict(list)
        for was, now in pairs:
            groups[getattr(was, member), getattr(now, member)].append(was.id)
        for modes, skills in (groups or {defaults: []}).items():
            if modes[0] == modes[1]:
                continue
            for rule, summary, which in _differences(side, *modes, expressible):
                if modes == defaults:
                    hit = skills if len(skills) < len(pairs) else []
                    scope = f" (skills: {listing(hit)})" if hit else ""
                    yield change(rule, f"/default{side.title()}Modes", summary + scope, *hit, after=which)
                else:
                    for id_ in skills:
                        yield change(rule, skill_path(id_, f"{side}Modes"), f"{id_}: {summary}", id_, after=which)
