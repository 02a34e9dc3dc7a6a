"""Changes and alerts written for other places: Markdown for people, annotations for GitHub."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from cardwatch.model import Change, Level
from cardwatch.text import markdown_block, markdown_text, visible
from cardwatch_tui.wording import added_words

if TYPE_CHECKING:
    from cardwatch.model import Explanation

_ANNOTATIONS = {Level.SECURITY: "error", Level.BREAKING: "error", Level.REVIEW: "warning"}

Affects = Callable[[Change], Sequence[str]]


def listed_parts(change: Change) -> Sequence[Change]:
    """What one cause did to each tool. For a harmless one, its summary is enough."""
    return change.parts if change.level.at_least(Level.REVIEW) else ()


def _witness(change: Change) -> str:
    return json.dumps(change.witness, ensure_ascii=False)


def change_rows(changes: Sequence[Change], affects: Affects | None = None) -> Iterator[tuple[str, str, str]]:
    for each in changes:
        yield each.level, each.rule, each.summary
        if affects and (agents := affects(each)):
            yield "", "", f"hits: {', '.join(agents)}"
        for part in listed_parts(each):
            yield "", "", f"- {part.summary}"
            if part.proved:
                yield "", "", f"  witness: {_witness(part)}"
        if each.proved and not listed_parts(each):
            yield "", "", f"witness: {_witness(each)}"


def witness_label(change: Change) -> str:
    return (
        "a reply that was invalid and is now allowed"
        if change.rule.startswith("output")
        else "a request that was valid and is now refused"
    )


def changes_markdown(changes: Sequence[Change], affects: Affects | None = None) -> Iterator[str]:
    if not changes:
        yield "No change."
        return
    yield (
        "| Level | Rule | Change | Hits |\n|---|---|---|---|" if affects else "| Level | Rule | Change |\n|---|---|---|"
    )
    for each in changes:
        hits = f" {markdown_text(', '.join(affects(each)))} |" if affects else ""
        yield f"| {each.level} | `{each.rule}` | {markdown_text(each.summary)} |{hits}"
    for each in changes:
        yield from _details_markdown(each)


def _details_markdown(whole: Change) -> Iterator[str]:
    for each in listed_parts(whole) or [whole]:
        if each.proved:
            yield f"\n{markdown_text(each.path)}, {witness_label(each)}:\n"
            yield markdown_block(json.dumps(each.witness, indent=2, ensure_ascii=False), "json")
        elif each is not whole:
            yield f"\n- {markdown_text(each.summary)}"
        if words := added_words(each):
            yield f"\n{markdown_text(each.path or 'The card')} gained:\n"
            yield markdown_block(words, "text")


def alert_markdown(explanation: "Explanation") -> str:
    """For the peer's team, so it names none of our agents and none of their samples."""
    alert, old, new = explanation.alert, explanation.old, explanation.new
    title = markdown_text((new.card.name if new else "") or alert.agent or "Several agents")
    lines = [f"### {title}: {alert.change.level} change", "", markdown_text(alert.change.summary), ""]
    if old and new:
        lines += [markdown_text(f"Card version {old.card.version or 'none'} -> {new.card.version or 'none'}."), ""]
    return "\n".join([*lines, *changes_markdown(explanation.changes)]) + "\n"


def github_annotation(file: str, change: Change, affects: Sequence[str] = ()) -> str:
    def escaped(text: str) -> str:
        return visible(text).replace("%", "%25")

    place = escaped(file).replace(":", "%3A").replace(",", "%2C")
    said = [change.summary, *([f"hits: {', '.join(affects)}"] if affects else [])]
    for part in listed_parts(change):
        said.append(f"{part.summary}, witness: {_witness(part)}" if part.proved else part.summary)
    if change.proved and not listed_parts(change):
        said.append(f"witness: {_witness(change)}")
    kind = _ANNOTATIONS.get(change.level, "notice")
    return f"::{kind} file={place},title={change.level} {change.rule}::{escaped('; '.join(said))}"
