"""The library's messages end in a next step for the command line. Here that becomes a key or a field."""

import re
from collections.abc import Mapping

from cardwatch.store.alerts import Alert

_OPTION = re.compile(r"--([a-z][a-z-]+)(?: [A-Z]{3,}\b(?:=env:VAR)?)?")
_NAME = r"[^`\s]+"
_STEPS = {
    r"give --header NAME=env:VAR": "give the peer “Headers” (e in Peers)",
    r"give --ca FILE": "give the peer a “CA file” (e in Peers)",
    r"give --cert FILE": "give the peer a “Client cert” (e in Peers)",
    r"give --override REASON": "publish with an override reason",
    r"read the changes, then give --yes": "read the changes, then publish",
    r"give --url with --to DIR": "give it a “Public URL” and a “Web root” (o in Owned)",
    r"a --to folder of its own": "a “Web root” of its own (o in Owned)",
    r"no endpoint for --endpoint to replace": "no endpoint to replace",
    r"give --header (?=')": "under “Credentials”, give ",
    r"(?<=needs )--callback-url|(?<=give )--callback-url": "a “Callback URL”",
    r"--callback-url(?= takes)": "“Callback URL”",
    r"give --callback-listen HOST:PORT": "use `cardwatch call --callback-listen`",
    r"see --timeout": "`cardwatch call --timeout` waits longer",
    r"(?<=; )--no-validate": "`cardwatch call --no-validate`",
    rf"`cardwatch configure {_NAME} --to DIR`": "give it a “Web root” (o in Owned)",
    rf"`cardwatch configure {_NAME} --url PUBLIC`": "a “Public URL” (o in Owned)",
    rf"`cardwatch configure {_NAME}`": "o in Owned",
    rf"`cardwatch publish {_NAME}`": "p in Owned",
    rf"(?:run|use) `cardwatch keys new {_NAME}`": "press K in Owned",
    rf"`cardwatch poll {_NAME}`": "r in Peers",
    rf"`cardwatch ack {_NAME}`": "a in Alerts",
    rf"`cardwatch accept {_NAME}`": "A in Alerts",
    rf"see `cardwatch verify {_NAME}`": "see its Trust tab",
    r"use `cardwatch add`": "press a in Peers",
    rf"; see `cardwatch (?:list|alerts|needs|notify list|history {_NAME})`": "",
}
_STEP = re.compile("|".join(f"({pattern})" for pattern in _STEPS))
_REWORDED = ["", *_STEPS.values()]


def advice(text: str, labels: Mapping[str, str] | None = None) -> str:
    """`labels` are those of the fields on screen, by the names of their options."""
    if labels:
        text = _OPTION.sub(lambda match: f"“{labels[match[1]]}”" if match[1] in labels else match[0], text)
    return _STEP.sub(lambda match: _REWORDED[match.lastindex or 0], text)


def headline(alert: Alert) -> str:
    """An alert about a revision quotes the card, and is left as it is."""
    return advice(alert.change.summary) if alert.to_revision is None else alert.change.summary
