"""Tells a call to another agent that is mounted below ours from a call to a second path of our own."""

import contextlib
from urllib.parse import quote

from cardwatch_agent.asgi import App, Scope, json_from, paths_of
from cardwatch_agent.calls import endpoint_of
from cardwatch_agent.phases import Admission, Phase

_CARD_PATH = "/.well-known/agent-card.json"
_MOST_STEPS = 3  # from an endpoint up to its agent's base


async def is_for_a_neighbour(app: App, scope: Scope, phase: Phase, admission: Admission) -> bool:
    """Whether the nearest card that the app serves above the request has another name than ours."""
    base = endpoint_of(scope["path"].rstrip("/"))
    for _ in range(_MOST_STEPS):
        here, path = paths_of({**scope, "path": base}), base + _CARD_PATH
        asking = {**scope, "path": path, "raw_path": quote(path, errors="replace").encode(), "query_string": b""}
        is_ours = admission.is_endpoint(here) or any(each in phase.documents for each in paths_of(asking))
        if is_ours or not admission.name or not admission.covers(here):
            break
        with contextlib.suppress(Exception):  # whatever the app does, there is no card here
            card = await json_from(app, asking)
            if "skills" in card:
                return bool(card["name"] != admission.name)
        base = base.rpartition("/")[0]
    return False
