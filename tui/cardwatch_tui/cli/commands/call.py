"""Trying a skill."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Annotated

import typer

from cardwatch.documents import MAX_BYTES, Json, parse_json, read_file
from cardwatch.errors import CardwatchError, NotACard, Note
from cardwatch.fields import parse_header
from cardwatch.model import CallResult, PreparedCall, UnapprovedDestination, structure_in
from cardwatch.registry import Registry
from cardwatch.text import listing
from cardwatch.times import parse_duration
from cardwatch_tui.cli.base import AsJson, Name, Yes, argument, ask, at_a_terminal, open_registry, option
from cardwatch_tui.cli.output import remark, say, say_json, say_lines
from cardwatch_tui.cli.startup import load_http_quickly
from cardwatch_tui.drawing.document import harmless_json
from cardwatch_tui.steps import for_commands


def _read_input(source: str) -> Json:
    try:
        return parse_json(sys.stdin.buffer.read(MAX_BYTES + 1) if source == "-" else read_file(source))
    except NotACard as error:
        where = "standard input" if source == "-" else source
        raise CardwatchError(f"{where}: {error}; --input takes JSON, and --text takes plain words") from None


def _say_examples(registry: Registry, name: str, skill: str, as_json: bool) -> None:
    points = registry.calls.starting_points(name, skill)
    if as_json:
        say_json({"name": name, "skill": skill, "label": label, "input": value} for label, value in points)
        return
    say_lines(harmless_json(points[0][1]))
    if points[1:]:
        remark(f"note: with --json there is also {listing(label for label, _ in points[1:])}")


def _say_result(prepared: PreparedCall, result: CallResult, as_json: bool) -> None:
    if as_json:
        say_json([prepared.to_json() | asdict(result)])
        return
    if isinstance(result.output, str):
        say_lines(result.output)
    elif result.output is not None:
        say_lines(harmless_json(result.output))
    elif result.succeeded:  # files, perhaps
        say_lines(harmless_json(result.reply))
    facts = [f"{result.state} in {result.timing}", result.message, result.fit if result.succeeded else ""]
    remark(f"{prepared.name} {prepared.skill.id}".rstrip() + f": {'; '.join(filter(None, facts))}")


def _say_curl(prepared: PreparedCall, as_json: bool) -> None:
    for note in prepared.curl_notes:
        remark(f"note: {note}")
    if as_json:
        say_json([prepared.to_json() | {"curl": prepared.curl, "notes": prepared.notes + prepared.curl_notes}])
    else:
        say(prepared.curl)


def _read_answer(question: CallResult) -> str:
    """Nothing, if the person leaves it unanswered."""
    asked = question.message or (question.output if isinstance(question.output, str) else json.dumps(question.output))
    for line in asked.splitlines():
        remark(f"> {line}")
    remark("Your answer, or nothing to stop:")
    return sys.stdin.readline().strip()


def _send(registry: Registry, prepared: PreparedCall, yes: bool) -> CallResult:
    """A person at the terminal answers the agent's questions."""
    approved = yes or (prepared.needs_approval and ask(f"{prepared.why_approval}. Send it to {prepared.url}?"))
    result = registry.calls.send(prepared, approved=approved)
    while prepared.can_answer(result) and at_a_terminal() and (answer := _read_answer(result)):
        result = registry.calls.send(prepared.answering(result, structure_in(answer)), approved=approved)
    return result


def _confirming_destination(prepare: Callable[..., PreparedCall], yes: bool) -> PreparedCall:
    try:
        return prepare()
    except UnapprovedDestination as refusal:
        # A script's --yes was written before the endpoint moved, so it cannot speak for credentials.
        if not ((yes and not refusal.with_credentials) or ask(refusal.question)):
            raise
        return prepare(confirmed=refusal.place)


def call(
    name: Name,
    skill: Annotated[str, argument("[SKILL]", "The skill's id or the tool's name. An A2A agent needs none.")] = "",
    source: Annotated[str, option("The input, as JSON; - reads stdin.", "--input", "-i", metavar="FILE")] = "",
    text: Annotated[str | None, option("The input, as plain words.", "--text", metavar="TEXT")] = None,
    example: Annotated[bool, option("Print an input to start from, and send nothing.", "--example")] = False,
    dry_run: Annotated[bool, option("Print the request as a curl line, and send nothing.", "--dry-run")] = False,
    header: Annotated[
        list[str] | None,
        option("A credential, such as 'Authorization=Bearer env:TOKEN'.", "--header", metavar="NAME=env:VAR"),
    ] = None,
    remember: Annotated[bool, option("Keep --header for later calls to the same origin.", "--remember")] = False,
    forget: Annotated[bool, option("Drop the headers that were kept.", "--forget")] = False,
    binding: Annotated[str, option("JSONRPC or HTTP+JSON, if it offers both.", "--binding", metavar="NAME")] = "",
    timeout: Annotated[
        str, option("How long to wait (default 60s, or thrice the typical time).", "--timeout", metavar="DURATION")
    ] = "",
    callback_url: Annotated[
        str, option("Where a remote async agent can reach this machine.", "--callback-url", metavar="URL")
    ] = "",
    callback_listen: Annotated[
        str, option("Where to listen for that callback.", "--callback-listen", metavar="HOST:PORT")
    ] = "",
    no_validate: Annotated[bool, option("Send an input even if the schema refuses it.", "--no-validate")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Send one request to a skill or tool, and check the reply. Exits 1 unless it completes and fits."""
    if bool(source) + (text is not None) + example != 1:
        raise CardwatchError("give one of --input FILE and --text TEXT; --example prints an input to start from")
    if remember and not header:
        raise CardwatchError("--remember keeps the --header options given with it; give one")
    with open_registry() as registry:
        headers = dict(map(parse_header, header or ()))
        if forget:
            registry.calls.remember(name, {})
        if remember:
            origin = registry.calls.remember(name, headers, binding=binding)
            remark(f"note: later calls to {name} send {listing(headers)}, to {origin} only")
        if example:
            _say_examples(registry, name, skill, as_json)
            return
        load_http_quickly()
        prepare = partial(
            registry.calls.prepare,
            name,
            skill,
            _read_input(source) if source else text,
            callback_url=callback_url,
            callback_listen=callback_listen,
            headers=headers,
            binding=binding,
            time_limit=parse_duration(timeout) if timeout else None,
            validate=not no_validate,
        )
        prepared = _confirming_destination(prepare, yes)
        for note in prepared.notes:
            remark(f"note: {note}")
        if prepared.steps:
            remark(f"note: {for_commands(Note('', prepared.steps))}")
        if dry_run:
            _say_curl(prepared, as_json)
        else:
            result = _send(registry, prepared, yes)
            _say_result(prepared, result, as_json)
            raise typer.Exit(0 if result.succeeded and result.fits is not False else 1)
