"""Commands that run and look after the registry itself."""

import logging
from pathlib import Path
from typing import Annotated

from cardwatch.times import iso
from cardwatch_tui.cli.base import AsJson, argument, group, open_registry, option
from cardwatch_tui.cli.output import remark, say, say_json, say_table

token = group("Make and revoke the tokens that guarded callers use.")


def run(
    listen: Annotated[
        str, option("Where to serve our own cards (default 127.0.0.1:8420).", "--listen", metavar="HOST:PORT")
    ] = "",
    metrics_listen: Annotated[
        str, option("Serve /metrics and /healthz here (default: nowhere).", "--metrics-listen", metavar="HOST:PORT")
    ] = "",
    api_listen: Annotated[
        str, option("Serve the API for guards here (default: nowhere).", "--api-listen", metavar="HOST:PORT")
    ] = "",
    as_json: Annotated[bool, option("Log JSON lines.", "--json")] = False,
) -> None:
    """Poll, serve our cards and send alerts, with no dashboard."""
    from cardwatch.service import Engine, log_to, run_as_process

    with open_registry() as registry:
        log_to(logging.StreamHandler(), "json" if as_json else registry.config.log_format)
        run_as_process(Engine(registry, listen, metrics_listen=metrics_listen, api_listen=api_listen), registry)


def backup(file: Annotated[Path, argument("FILE", "Where to write the copy.")]) -> None:
    """Write a consistent copy of the registry. Private keys are not in it."""
    with open_registry() as registry:
        registry.backup(file)
    remark(f"wrote {file}; private keys and notification URLs are in {registry.home.keys}, so copy that folder too")


@token.command("new")
def new_token(agent: Annotated[str, argument("AGENT", "Our agent that will use it; any name.")]) -> None:
    """Print a new token. It is stored hashed, so it cannot be shown again."""
    with open_registry() as registry:
        made, secret = registry.tokens.new(agent)
    say(secret)
    remark(f"this is token {made.id}, for {agent}; it cannot be shown again")


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the tokens, without their secrets."""
    with open_registry() as registry:
        tokens = [each._asdict() | {"created_at": iso(each.created_at)} for each in registry.tokens.all()]
    if as_json:
        say_json(tokens)
    elif tokens:
        say_table(("ID", "AGENT", "CREATED"), (list(each.values()) for each in tokens))
    else:
        remark("there are no tokens; try `cardwatch token new AGENT`")


@token.command("revoke")
def revoke_token(id_: Annotated[int, argument("ID", "A token's id, as `cardwatch token list` shows it.")]) -> None:
    """Revoke a token. A running engine refuses it at once."""
    with open_registry() as registry:
        revoked = registry.tokens.revoke(id_)
    remark(f"revoked token {id_} of {revoked.agent}")
