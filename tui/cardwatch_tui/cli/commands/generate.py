"""The one command that runs the operator's own code."""

import contextlib
import sys
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import cardwatch
from cardwatch.documents import absolute, read_card, write_atomically, write_json
from cardwatch.errors import CardwatchError, NotACard
from cardwatch.text import plural, shorten
from cardwatch_tui.cli.base import AsJson, argument, option
from cardwatch_tui.cli.output import remark, say_document, say_json


def _load(target: str) -> Any:
    module, _, attribute = target.rpartition(":")
    if not module or not attribute:
        raise CardwatchError(f"'{target}' is not MODULE:ATTR; write it like my_agent:card")
    folder = Path(module).parent if module.endswith(".py") else Path()
    sys.path.insert(0, str(folder.absolute()))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # whatever the module prints is no part of the card
            found = attrgetter(attribute)(import_module(Path(module).stem if module.endswith(".py") else module))
            return found() if callable(found) else found
    except CardwatchError:
        raise
    except (Exception, SystemExit) as error:
        cause = shorten(str(error).partition("\n")[0], 200)
        raise CardwatchError(
            f"cannot load {target}: {type(error).__name__}: {cause}; check that it imports from this folder"
        ) from None
    finally:
        sys.path.remove(str(folder.absolute()))


def _save(output: str, body: bytes) -> None:
    path = absolute(output).resolve()
    if path.exists() and not path.is_file():
        raise CardwatchError(f"{output} is not a file; name one, or leave --output out to print the card")
    try:
        write_atomically(path, body)
    except OSError as error:
        raise CardwatchError(f"cannot write {output}: {error.strerror}; check the path") from None


def generate(
    target: Annotated[
        str, argument("MODULE:ATTR", "A card from card_for(), an AgentDefinition, or a function that returns either.")
    ],
    output: Annotated[str, option("Write this file, not standard output.", "--output", "-o", metavar="FILE")] = "",
    export: Annotated[list[str] | None, option("A tool to publish as a skill.", "--export", metavar="TOOL")] = None,
    dialect: Annotated[
        str | None, option("1.0 (default), 0.3, capability-list or peer-card.", "--dialect", metavar="NAME")
    ] = None,
    audience: Annotated[str | None, option("What tokens are minted for.", "--audience", metavar="TEXT")] = None,
    issuer: Annotated[list[str] | None, option("An issuer of accepted tokens.", "--issuer", metavar="URL")] = None,
    calls_per_minute: Annotated[
        int | None, option("The rate that the deployment enforces.", "--calls-per-minute", metavar="N")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build a card from Python code. The options after --output apply to an AgentDefinition."""
    terms: dict[str, Any] = {"exports": export, "dialect": dialect, "audience": audience, "accepted_issuers": issuer}
    terms = {name: value for name, value in terms.items() if value}
    if calls_per_minute is not None:
        terms["calls_per_minute"] = calls_per_minute
    found = _load(target)
    if isinstance(found, cardwatch.AgentDefinition):
        if not export:
            raise CardwatchError(f"{target} is a definition, which exports nothing by itself; give --export TOOL")
        found = cardwatch.card_for(found, **terms)
    elif not isinstance(found, dict):
        raise CardwatchError(f"{target} is a {type(found).__name__}; name a card from card_for() or an AgentDefinition")
    elif terms:
        raise CardwatchError(f"{target} is a finished card; give its exports, dialect and terms to card_for()")
    try:
        body = write_json(found) + b"\n"
        card = read_card(body)
    except (NotACard, TypeError, ValueError):  # the value is not repeated: a wrong ATTR may hold settings or secrets
        raise CardwatchError(f"{target} is not an agent card; build it with card_for()") from None
    if output:
        _save(output, body)
        remark(f"wrote {output}: a {card.dialect} card with {plural(len(card.skills), 'skill')}")
    if as_json:
        say_json([{"name": card.name, "file": output or None, "card": found}])
    elif not output:
        say_document(body, found)
