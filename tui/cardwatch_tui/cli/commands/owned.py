"""Commands that publish our own cards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any

import typer

from cardwatch.errors import CardwatchError, Refused, set_aside
from cardwatch.fields import Changes, Config, rows
from cardwatch.model import Degrade, Draft, Publishing, leaks, srv_record
from cardwatch.registry import Registry
from cardwatch.text import plural
from cardwatch.times import iso, parse_duration
from cardwatch_tui.cli.base import (
    AsJson,
    Name,
    Names,
    Yes,
    argument,
    ask,
    at_a_terminal,
    group,
    open_registry,
    option,
    report_failure,
)
from cardwatch_tui.cli.fields import options_for
from cardwatch_tui.cli.output import BOLD, remark, say, say_changes, say_json, say_table
from cardwatch_tui.cli.startup import load_http_quickly
from cardwatch_tui.steps import for_commands

keys = group("Sign our own cards.")

KeyFile = Annotated[str, option("Sign with this private key (JWK or PEM), not a new one.", "--key", metavar="FILE")]
Reason = Annotated[str, option("Why; kept in the history.", "--reason", metavar="TEXT")]
DryRun = Annotated[bool, option("Report what would be published, and publish nothing.", "--dry-run")]


def _confirm(registry: Registry, names: list[str], as_json: bool, *, must_be_served: bool = True, **more: Any) -> None:
    """Every publishing command ends by reading its targets back."""
    if registry.engine().address:
        load_http_quickly()
    confirmations, enforcement = registry.owned.confirm(names), registry.owned.enforcement()
    if as_json:
        say_json(
            more
            | {"name": each.name, "state": each.state, "detail": for_commands(each.note)}
            | enforcement[each.name].to_json()
            for each in confirmations
        )
    else:
        say_table((), ((each.name, each.state, for_commands(each.note)) for each in confirmations))
        if degraded := [(name, found.state, found.detail) for name in names if (found := enforcement[name]).state]:
            say_table((), degraded)
    if must_be_served and any(each.state == "not served" for each in confirmations):
        raise typer.Exit(1)


def _warn_of(leaks: list[str], *, confirmed: bool) -> None:
    for leak in leaks:
        remark(f"warning: {leak}, and a card is public")
    if leaks and not confirmed and at_a_terminal() and not ask("Publish it all the same?"):
        raise Refused("nothing was published")


@options_for(rows(Publishing, without=["source"]))
def own(
    file: Annotated[str, argument("FILE|URL", "The card's file, or the agent that serves it. cardwatch follows it.")],
    name: Annotated[str, option("Its local name (default: from the card).", "--name", metavar="NAME")] = "",
    *,
    changes: Changes,
    key: KeyFile = "",
    new_key: Annotated[bool, option("Sign it with a new key.", "--new-key")] = False,
    unsigned: Annotated[bool, option("Publish a card that came signed without its signature.", "--unsigned")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take a card as ours, from a file or a URL, and publish it. A peer watched at that URL becomes this card."""
    publishing, warned = Publishing(file, **changes), []

    def warn(found: list[str]) -> None:
        warned.extend(found)
        _warn_of(found, confirmed=yes)

    with open_registry() as registry:
        name, found = registry.owned.own(
            name, publishing, key_file=key, new_key=new_key, unsigned=unsigned, on_leaks=warn
        )
        record, notes = srv_record(publishing.url), list(map(for_commands, found))
        _confirm(registry, [name], as_json, must_be_served=False, srv=record, notes=notes)
    if record and not as_json:
        say(f"To be found from the domain alone, publish: {record}")
    for note in notes:
        if note not in warned:
            remark(f"note: {note}")


@options_for(rows(Publishing))
def configure(name: Name, *, changes: Changes, as_json: AsJson = False) -> None:
    """Change where a card of ours comes from and goes to. A new file or endpoint awaits `publish`."""
    with open_registry() as registry:
        registry.owned.configure(name, replace(registry.owned.state(name).publishing, **changes))
        _confirm(registry, [name], as_json)


def _say_draft(draft: Draft) -> None:
    report = draft.to_json()
    say(f"{draft.name} {draft.published.card.version} -> {report['version']}: {draft.level or 'no change'}", style=BOLD)
    say_changes(draft.changes)
    facts = [
        (label, ", ".join(report[key]) or "none")
        for label, key in (("skills", "skills"), ("scopes", "scopes"), ("approval gates", "approval_gates"))
    ]
    facts += [("size", plural(report["bytes"], "byte"))]
    facts += [("hits", ", ".join(draft.affects))] if draft.affects else []
    say_table((), facts + [("warning", warning) for warning in report["warnings"]], indent="  ")


def _through_the_gate(
    registry: Registry, draft: Draft, dry_run: bool, yes: bool, override: str, reason: str, as_json: bool
) -> None:
    if not as_json:
        _say_draft(draft)
    confirmed = yes or dry_run or not draft.needs_confirmation
    if not confirmed and not draft.refusal(confirmed=True, override=override):
        confirmed = ask("Roll back?" if draft.rollback_to else f"Publish this {draft.level} change?")
    refusal = draft.refusal(confirmed=confirmed, override=override)
    if as_json and (refusal or dry_run):
        say_json([draft.to_json() | {"published": False, "refusal": for_commands(refusal) if refusal else ""}])
    if refusal:
        raise Refused.of([refusal], f"{'would refuse' if dry_run else 'refused'} to publish {draft.name}: ")
    if dry_run:
        remark("nothing was published" + ("; it will need confirmation" if draft.needs_confirmation else ""))
        return
    _warn_of(leaks(draft.new_warnings), confirmed=yes)
    registry.owned.publish(draft, confirmed=confirmed, override=override, reason=reason)
    _confirm(registry, [draft.name], as_json, published=True, **draft.to_json())


def publish(
    name: Name,
    dry_run: DryRun = False,
    yes: Yes = False,
    override: Annotated[
        str, option("Publish a break without a major bump, for this recorded reason.", "--override", metavar="REASON")
    ] = "",
    reason: Reason = "",
    as_json: AsJson = False,
) -> None:
    """Publish a card's edits, after checking what they break."""
    with open_registry() as registry:
        _through_the_gate(registry, registry.owned.draft(name), dry_run, yes, override, reason, as_json)


def rollback(
    name: Name, dry_run: DryRun = False, yes: Yes = False, reason: Reason = "", as_json: AsJson = False
) -> None:
    """Go back to the card that was published before. The degraded state and the keys stay as they are."""
    with open_registry() as registry:
        _through_the_gate(registry, registry.owned.rollback_draft(name), dry_run, yes, "", reason, as_json)


@contextmanager
def _registry_in_an_incident() -> Iterator[Registry]:
    """Nothing in config.toml bears on what a degrade publishes, so a fault there must not hold one up."""
    with open_registry() as registry:
        try:
            _ = registry.config
        except CardwatchError as error:
            remark(f"warning: {error}; going on with the defaults")
            registry.config = Config()
        yield registry


def _each_card(names: list[str], act: Callable[[str], None]) -> tuple[list[str], int]:
    """The cards that it worked for, and the exit code for the others, which never hold those up."""
    done, codes = [], [0]
    for name in dict.fromkeys(names):
        with set_aside(lambda error: codes.append(report_failure(error))):
            act(name)
            done.append(name)
    return done, max(codes)


def degrade(
    names: Names,
    reason: Annotated[str, option("Why; it goes on the public card.", "--reason", metavar="TEXT")] = "",
    calls_per_minute: Annotated[
        int | None, option("Stay available, with this limit.", "--calls-per-minute", metavar="N")
    ] = None,
    skill: Annotated[list[str] | None, option("Stay available, without this skill.", "--skill", metavar="ID")] = None,
    drain: Annotated[
        list[str] | None, option("Stay available, without this endpoint.", "--drain", metavar="URL")
    ] = None,
    unavailable: Annotated[bool, option("Mark it unavailable even so.", "--unavailable")] = False,
    duration: Annotated[str, option("Restore by itself after this long.", "--for", metavar="DURATION")] = "",
    afresh: Annotated[bool, option("Replace the current degrade; by default this adds to it.", "--replace")] = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Mark cards unavailable, or withdraw a skill or an endpoint. It can also tighten their limit."""
    seconds = parse_duration(duration) if duration else None
    previews = []

    def degrade_one(name: str) -> None:
        previews.append(registry.owned.preview_degrade(name, wanted, adding=not afresh))
        if not dry_run:
            registry.owned.degrade(previews[-1:])

    with _registry_in_an_incident() as registry:
        until = None if seconds is None else registry.now() + seconds
        wanted = Degrade(unavailable, calls_per_minute, tuple(skill or ()), reason, until, tuple(drain or ()))
        done, code = _each_card(names, degrade_one)
        shown = [preview for preview in previews if preview.name in done]
        for note in dict.fromkeys(note for preview in shown for note in preview.notes):
            remark(for_commands(note))
        if dry_run:
            say_json(
                {"name": each.name, "card": each.after, "notes": list(map(for_commands, each.notes))} for each in shown
            )
            remark("nothing was published")
        elif done:
            if until and not registry.engine().running:
                remark(f"note: no engine is running; it takes one (or `cardwatch poll`) to restore at {iso(until)}")
            _confirm(registry, done, as_json, must_be_served=not code)
    raise typer.Exit(code)


def restore(names: Names, as_json: AsJson = False) -> None:
    """Undo a degrade."""

    def restore_one(name: str) -> None:
        registry.owned.restore([name])
        if registry.owned.state(name).degrades:
            remark(f"note: {name} stays unavailable until its health check passes")
        elif registry.owned.contract(name).availability.degraded:
            remark(f"note: {name} stays degraded, because its own file says so; edit that, then publish")

    with _registry_in_an_incident() as registry:
        done, code = _each_card(names, restore_one)
        if done:
            _confirm(registry, done, as_json, must_be_served=not code)
    raise typer.Exit(code)


@keys.command("new")
def new_key(name: Name, key: KeyFile = "", as_json: AsJson = False) -> None:
    """Sign a card of ours from now on."""
    with open_registry() as registry:
        registry.owned.new_key(name, key)
        _confirm(registry, [name], as_json)


@keys.command("rotate")
def rotate_key(
    name: Name,
    key: KeyFile = "",
    revoke: Annotated[bool, option("Drop the old keys at once; peers will raise an alert.", "--revoke")] = False,
    as_json: AsJson = False,
) -> None:
    """Sign with a new key. The old one vouches for it for a full period, so that peers raise no alert."""
    with open_registry() as registry:
        registry.owned.rotate_key(name, key, revoke=revoke)
        _confirm(registry, [name], as_json)


@keys.command("list")
def list_keys(name: Name, as_json: AsJson = False) -> None:
    """List the keys that sign a card of ours."""
    with open_registry() as registry:
        records = registry.owned.state(name).keys
    listed = [
        {"kid": k.kid, "created": iso(k.created), "signs_until": k.signs_until and iso(k.signs_until)} for k in records
    ]
    if as_json:
        say_json(listed)
    elif listed:
        say_table(("KID", "CREATED", "CO-SIGNS UNTIL"), (list(row.values()) for row in listed))
    else:
        remark(f"{name} is not signed; try `cardwatch keys new {name}`")
