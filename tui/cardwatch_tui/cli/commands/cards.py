"""Commands that read cards: stored, in files or at URLs."""

from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from cardwatch.documents import parse_json
from cardwatch.errors import CardwatchError
from cardwatch.fields import Access, parse_header, parse_level
from cardwatch.model import LINT_RULES, OWNED, RULES, Comparison, Snapshot, Source, Trust, Verdict, declares_extended
from cardwatch.text import markdown_text, plural
from cardwatch.times import iso
from cardwatch_tui.cli.base import AsJson, Ca, EachInput, Headers, Name, argument, open_registry, option
from cardwatch_tui.cli.output import BOLD, remark, say, say_document, say_json, say_lines, say_table
from cardwatch_tui.cli.views import card_json, card_outline, say_card
from cardwatch_tui.reports import change_rows, changes_markdown, github_annotation
from cardwatch_tui.steps import for_commands
from cardwatch_tui.wording import revision_roles

Specs = Annotated[list[str], argument("NAME_OR_FILE...", "Agents (NAME or NAME@REV), files or URLs.", names=True)]
Fetch = Annotated[bool, option("Fetch the schemas that a file refers to.", "--fetch")]
Jwks = Annotated[str, option("Check signatures against these keys only.", "--jwks", metavar="FILE")]


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"


def _source(fetch: bool, jwks: str, ca: str | None, headers: list[str] | None) -> Source:
    return Source(fetch, jwks, Access(headers=tuple(map(parse_header, headers or ())), ca=ca or ""))


def show(
    specs: Specs,
    raw: Annotated[bool, option("Print the document itself.", "--raw")] = False,
    fetch: Fetch = False,
    jwks: Jwks = "",
    ca: Ca = None,
    header: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Show a card or a tool list as cardwatch understands it."""
    inputs, source = EachInput(), _source(fetch, jwks, ca, header)
    failures: dict[str, str] = {}

    def load(spec: str) -> Snapshot:
        snapshot = registry.documents.load(spec, source)
        if not raw and "://" in spec and declares_extended(snapshot.card):
            try:
                return registry.documents.load(spec, replace(source, extended=True))
            except CardwatchError as error:
                failures[spec] = for_commands(error)
                remark(failures[spec])
        return snapshot

    with open_registry() as registry:
        loaded = list(inputs.results(specs, load))
        expiries = {spec: registry.documents.certificate_expires(spec) for spec, _ in loaded}
    if as_json:
        say_json(card_json(spec, snapshot) | {"extended_problem": failures.get(spec, "")} for spec, snapshot in loaded)
    elif raw:
        for _, snapshot in loaded:
            say_document(snapshot.body, parse_json(snapshot.body))
    else:
        for number, (spec, snapshot) in enumerate(loaded):
            if number:
                say()
            say_card(spec, snapshot, expiries[spec], spec in failures)
    inputs.exit()


def history(name: Name, as_json: AsJson = False) -> None:
    """List an agent's revisions, newest first. For a card of ours, it also says who published what and why."""
    with open_registry() as registry:
        agent, revisions = registry.agents.get(name), registry.agents.history(name)
        publications = registry.owned.publications(name) if agent.kind == OWNED else []
        outlines = [card_outline(name, registry.agents.snapshot(name, r.number)) for r in revisions if as_json]
    if as_json:
        by_revision: dict[int, list[object]] = {}
        for each in publications:
            by_revision.setdefault(each.revision, []).append(each._asdict() | {"at": iso(each.at)})
        say_json(
            card
            | r._asdict()
            | {"revision": r.number, "seen_at": iso(r.seen_at), "level": r.level or "none"}
            | revision_roles(agent, r.number)
            | ({"publications": by_revision.get(r.number, [])} if publications else {})
            for r, card in zip(revisions, outlines, strict=True)
        )
        return

    def role(number: int) -> str:
        return " ".join(word for word, holds in revision_roles(agent, number).items() if holds)

    rows = ((r.number, role(r.number), iso(r.seen_at), r.version, r.level, r.summary) for r in revisions)
    say_table(("REV", "", "SEEN", "VERSION", "LEVEL", "CHANGE"), rows)
    if publications:
        say()
        say_table(
            ("REV", "PUBLISHED", "BY", "ACTION", "REASON"),
            ((p.revision, iso(p.at), p.who, p.action, p.reason) for p in publications),
        )


def _comparison_json(comparison: Comparison) -> dict[str, object]:
    changes = [
        each.to_json() | ({} if comparison.needs is None else {"affects": comparison.affects(each)})
        for each in comparison.changes
    ]
    return {"name": comparison.name, "level": comparison.level or "none", "changes": changes}


def _say_comparisons(comparisons: list[Comparison], output: Format, new: str) -> None:
    if output == Format.JSON:
        say_json(map(_comparison_json, comparisons))
        return
    for comparison in comparisons:
        level = comparison.level or "no change"
        affects = None if comparison.needs is None else comparison.affects
        if output == Format.GITHUB:
            file = str(Path(new, comparison.name)) if Path(new).is_dir() else new
            for each in comparison.changes:
                say(github_annotation(file, each, comparison.affects(each)))
        elif output == Format.MARKDOWN:
            title = f"### {markdown_text(comparison.name)}: {level}"
            say_lines("\n".join([title, "", *changes_markdown(comparison.changes, affects)]))
            say()
        else:
            say(f"{comparison.name}: {level}", style=BOLD)
            say_table((), change_rows(comparison.changes, affects), indent="  ")
            if affects and not any(map(affects, comparison.changes)):
                say("  No declared need is hit.")


def diff(
    old: Annotated[str, argument("OLD", "A file, URL, NAME@REV or folder.", names=True)],
    new: Annotated[str, argument("NEW", "The same; two folders are paired by file name.", names=True)],
    fail_on: Annotated[
        str, option("Exit 1 from this level up (default review), or never.", "--fail-on", metavar="LEVEL")
    ] = "review",
    output: Annotated[Format, option("How to print the changes (default text).", "--format")] = Format.TEXT,
    needs: Annotated[str, option("Name who each change hits, by this export's needs.", "--needs", metavar="FILE")] = "",
    peer: Annotated[str, option("The name that the export has for this card.", "--peer", metavar="NAME")] = "",
    fetch: Fetch = False,
    jwks: Jwks = "",
    ca: Ca = None,
    header: Headers = None,
    as_json: AsJson = False,
) -> None:
    """Classify the changes between two cards or tool lists. Each proved schema break comes with a witness."""
    inputs, threshold = EachInput(), None if fail_on in ("never", "none") else parse_level(fail_on)
    if bool(needs) != bool(peer):
        raise CardwatchError("--needs FILE and --peer NAME go together")
    source = _source(fetch, jwks, ca, header)
    with open_registry() as registry:
        if needs:
            comparisons = [registry.documents.diff_for(old, new, source, export=needs, peer=peer)]
        else:
            comparisons = list(registry.documents.diff(old, new, source))
    _say_comparisons([each for each in comparisons if not each.problem], Format.JSON if as_json else output, new)
    for each in comparisons:
        for doubt in each.remarks:
            remark(f"warning: {doubt}")
        if each.problem:
            inputs.fail(for_commands(each.problem_note))
    inputs.exit(finding=any(threshold and each.level and each.level.at_least(threshold) for each in comparisons))


def lint(specs: Specs, fetch: Fetch = False, ca: Ca = None, header: Headers = None, as_json: AsJson = False) -> None:
    """Find faults in a card and, for a URL, in how it is served."""
    inputs, source = EachInput(), _source(fetch, "", ca, header)
    with open_registry() as registry:
        linted = list(inputs.results(specs, lambda spec: registry.documents.lint(spec, source)))
    if as_json:
        say_json({"name": spec, "findings": [asdict(each) for each in findings]} for spec, findings in linted)
    for spec, findings in [] if as_json else linted:
        say(f"{spec}: {plural(len(findings), 'finding')}", style=BOLD)
        say_table((), ((each.severity, each.rule, each.path, each.message) for each in findings), indent="  ")
    inputs.exit(finding=any(each.severity != "note" for _, findings in linted for each in findings))


def _problem(verdict: Verdict, jwks: str) -> str:
    lacks_keys = verdict.trust == Trust.KEYS_UNREACHABLE and not jwks
    return f"{verdict.problem}; give --jwks FILE" if lacks_keys else verdict.problem


def verify(specs: Specs, jwks: Jwks = "", ca: Ca = None, header: Headers = None, as_json: AsJson = False) -> None:
    """Check signatures, and say what they leave out. Exits 1 unless every card is verified."""
    inputs, source = EachInput(), _source(False, jwks, ca, header)
    with open_registry() as registry:
        verdicts = list(inputs.results(specs, lambda spec: registry.documents.load(spec, source).verdict))
    if as_json:
        say_json(
            {
                "name": spec,
                "trust": v.trust,
                "unsigned_paths": v.unsigned_paths,
                "recipe": v.recipe,
                "keys": list(v.signers.values()),
                "problem": v.problem,
            }
            for spec, v in verdicts
        )
    elif verdicts:
        say_table(
            ("CARD", "TRUST", "RECIPE", "KEY", "NOTE"),
            ((s, v.trust, v.recipe, ", ".join(v.signers.values()), _problem(v, jwks)) for s, v in verdicts),
        )
    inputs.exit(finding=any(verdict.trust != "verified" for _, verdict in verdicts))


def rules(
    lint_rules: Annotated[bool, option("List the lint rules instead.", "--lint")] = False, as_json: AsJson = False
) -> None:
    """List the rules that classify changes."""
    if lint_rules:
        rows = [{"rule": rule, "why": why} for rule, why in LINT_RULES.items()]
    else:
        rows = [{"rule": rule.id, "level": rule.level, "area": rule.area, "why": rule.why} for rule in RULES.values()]
    if as_json:
        say_json({"id": row["rule"], **row} for row in rows)
    else:
        say_table([column.upper() for column in rows[0]], (list(row.values()) for row in rows), spare=("AREA",))
