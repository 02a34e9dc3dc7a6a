"""What does not count between two tool lists."""

from dataclasses import replace

from cardwatch.cards.model import Card, Dialect
from cardwatch.changes.change import Change
from cardwatch.changes.rules import RULES


def that_count(changes: list[Change], old: Card, new: Card) -> list[Change]:
    """A server's name and version are often those of its SDK, and no call depends on them.

    A list that was saved without its server's details says nothing of them. Its text for a model still counts.
    """
    if not old.dialect == new.dialect == Dialect.MCP:
        return changes
    changes = [each for each in changes if each.path != "/version"]
    # A tool without an input schema makes clients refuse every tool, and the alert that says so stands for both.
    if any(each.path == "/spelling" and "inputSchema" in each.after for each in changes):
        changes = [each for each in changes if not (each.rule == "schema-removed" and each.path.endswith("/input"))]
    if not ("serverInfo" in old.document and "serverInfo" in new.document):
        return [each for each in changes if RULES[each.rule].area != "identity" or each.rule == "spelling-unaccepted"]
    reworded = RULES["card-reworded"]
    return [
        replace(each, rule=reworded.id, level=reworded.level) if each.rule == "agent-renamed" else each
        for each in changes
    ]
