"""Commands that bring many peers in and write them out."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cardwatch.documents import is_url, write_atomically
from cardwatch.errors import CardwatchError, Give, Refused
from cardwatch.fields import Access, Changes, Settings, rows
from cardwatch.model import Imported
from cardwatch_tui.cli.base import AsJson, Yes, argument, ask, open_registry, option
from cardwatch_tui.cli.fields import options_for
from cardwatch_tui.cli.output import complain, progress, remark, say, say_json
from cardwatch_tui.import_plan import consequences, plan_rows, snapshot_advice, snapshot_line, summary
from cardwatch_tui.steps import for_commands

_MOST_SHOWN = 100


def _objects(result: Imported) -> Iterator[object]:
    for verdict in ("added", "updated", "unchanged", "removed"):
        yield from ({"name": name, "result": verdict} for name in getattr(result, verdict))
    for need in result.dropped:
        yield {"name": need.peer, "result": "need-dropped", "agent": need.agent, "skill": need.skill}
    for server in result.local_servers:
        yield {"name": server.name, "result": "local", "snapshot": snapshot_line(server), "set": server.variables}
    yield from ({"result": "problem", "problem": for_commands(problem)} for problem in result.problems)


def _show_plan(plan: Imported, write: Callable[[str], None]) -> None:
    """Every removal and command is shown, but not every one of many additions."""
    added = 0
    for verb, what in plan_rows(plan):
        added += verb == "add"
        if verb != "add" or added <= _MOST_SHOWN:
            write(f"{verb:<8}{what}")


def _report(result: Imported, *, done: bool, as_json: bool) -> None:
    for notes, write in ((result.problems, complain), (result.remarks, remark)):
        for note in notes[:_MOST_SHOWN]:
            write(for_commands(note))
        if unshown := notes[_MOST_SHOWN:]:
            write(f"and {len(unshown):,} more" + ("; --json lists them all" if write is complain else ""))
    if as_json:
        say_json(_objects(result))
    else:
        for server in result.local_servers:
            say(snapshot_advice(server))
            say(f"  {snapshot_line(server)}")
    (remark if as_json else say)(summary(result, done=done))
    if done and result.added:
        remark("new peers are pending until an engine or `cardwatch poll` reaches them")
    if result.problems:
        usable = result.added or result.updated or result.unchanged or result.needs or result.local_servers
        raise typer.Exit(1 if usable else 2)


def _ensure_consent(plan: Imported) -> None:
    if plan.needs_consent and not ask(f"This {consequences(plan)}. Go ahead?"):
        raise Refused(f"nothing was changed, since this {consequences(plan)}", Give("yes", purpose="to confirm"))


@options_for(rows(Settings, only=["interval", "labels", "headers", "ca"]))
def import_peers(
    source: Annotated[
        str,
        argument(
            "FILE_OR_URL",
            "A list of addresses, a CSV, an MCP client's config, an AI Catalog, a registry listing, or exported TOML. "
            "Give - for standard input.",
        ),
    ],
    *,
    changes: Changes,
    fetch: Annotated[bool, option("Fetch the nested catalogs that a file names.", "--fetch")] = False,
    prune: Annotated[bool, option("Also remove what this source added and no longer lists.", "--prune")] = False,
    dry_run: Annotated[bool, option("Only show what would change.", "--dry-run")] = False,
    known_as: Annotated[
        str, option("Know the source by this name, in place of its path or URL.", "--source", metavar="NAME")
    ] = "",
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Watch many peers at once, or make the registry match a file. A bad entry is named, and the rest go in."""
    headers = changes.pop("headers", {})
    if headers and not is_url(source):
        raise CardwatchError("--header is for fetching a listing; give a peer its own with `cardwatch edit`")
    importing, plan = partial(progress, "importing"), None
    with open_registry() as registry:
        contents = registry.transfer.read(
            "standard input" if source == "-" else source,
            importing,
            defaults=replace(registry.peers.default_settings(), **changes),
            access=Access(headers=tuple(headers.items())),
            fetch=fetch,
            body=sys.stdin.buffer.read() if source == "-" else None,
            known_as=known_as,
        )
        if prune or dry_run or contents.has_commands:
            plan = registry.transfer.plan(contents, prune=prune)
            _show_plan(plan, remark if as_json else say)
            if dry_run:
                _report(plan, done=False, as_json=as_json)
                return
            if not yes:
                _ensure_consent(plan)
        result = registry.transfer.apply(contents, plan, importing)
    _report(result, done=True, as_json=as_json)


def export(
    file: Annotated[Path | None, argument("[FILE]", "Where to write it (default: standard output).")] = None,
    label: Annotated[list[str] | None, option("Only the peers with this label.", "--label", metavar="LABEL")] = None,
    as_json: AsJson = False,
) -> None:
    """Write the peers and needs as TOML, to keep in git. Credentials appear only as references."""
    if file and as_json:
        raise CardwatchError("--json prints to standard output; leave the file out")
    with open_registry() as registry:
        if as_json:
            say_json(registry.transfer.export_objects(label or ()))
            return
        text = registry.transfer.export(label or ())
    if file is None:
        sys.stdout.buffer.write(text.encode())  # TOML is UTF-8, whatever the terminal's encoding
        return
    try:
        write_atomically(file.resolve(), text.encode())
    except OSError as error:
        raise CardwatchError(f"cannot write {file}: {error.strerror}; check the path") from None
    remark(f"wrote {file}")
