"""A card or a tool list as a file to keep in git: the same bytes for as long as it says the same."""

import json
from collections.abc import Sequence
from dataclasses import replace

from cardwatch.calls.results import mask_json
from cardwatch.cards.document import MAX_BYTES, Json, fingerprint, write_json
from cardwatch.cards.model import Dialect
from cardwatch.cards.reader import read_card
from cardwatch.net.access import NO_ACCESS, Access
from cardwatch.operations.address_secrets import split_address
from cardwatch.operations.context import Operations
from cardwatch.times import MINUTE


def _as_file(document: Json) -> bytes:
    """Indented, unless that would make it too large to be read again."""
    indented = write_json(document) + b"\n"
    return indented if len(indented) <= MAX_BYTES else write_json(document, compact=True)


class Snapshots(Operations):
    def of_address(self, text: str, access: Access = NO_ACCESS) -> bytes:
        """Of any address that can be added as a peer. The headers of `access` go to its origin."""
        from cardwatch.net.card_urls import read_card_url
        from cardwatch.net.reply import Body

        address, secrets = split_address(text)
        access = replace(access, origin=address.origin).with_query(address.origin, secrets)
        now = self._context.now()
        snapshot = self._context.online(lambda fetcher: read_card_url(fetcher, address, access, False, now))[0].snapshot
        document = json.loads(snapshot.body)
        if snapshot.card.dialect != Dialect.MCP:  # a tool list is in order already
            document = json.loads(fingerprint(document))
        return _as_file(mask_json(document, snapshot.body.mask) if isinstance(snapshot.body, Body) else document)

    def of_command(self, command: Sequence[str], time_limit: float = 0) -> bytes:
        """Start a local MCP server, list its tools over stdio, and stop it with all that it started."""
        from cardwatch.net.mcp.stdio import list_tools
        from cardwatch.system.loop import run

        body = run(list_tools(command, time_limit or MINUTE))
        read_card(body)  # what cannot be read back is of no use in git
        return _as_file(json.loads(body))
