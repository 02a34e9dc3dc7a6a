"""Invented cards in each dialect."""

import json

from cardwatch.cards.reader import read_card
from cardwatch.changes.snapshot import Snapshot
from cardwatch.trust.verify import verify

ENDPOINT = "https://ferries.harbour.test/a2a"


def skill(skill_id, **members):
    return {
        "id": skill_id,
        "name": skill_id.title(),
        "description": f"Does {skill_id}.",
        "tags": ["ferries"],
        **members,
    }


def arguments(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def _official(skills):
    return {
        "name": "Ferry Desk",
        "description": "Books ferry crossings.",
        "version": "1.2.0",
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain", "application/json"],
        "defaultOutputModes": ["application/json"],
        "skills": [skill(each) if isinstance(each, str) else each for each in skills or ("book", "cancel")],
    }


def card_v1(*skills, endpoint=ENDPOINT, **members):
    """A 1.0 card. A skill is given as its id or as an object."""
    interface = {"url": endpoint, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    return {**_official(skills), "supportedInterfaces": [interface], **members}


def card_v03(*skills, endpoint=ENDPOINT, **members):
    return {
        **_official(skills),
        "protocolVersion": "0.3.0",
        "url": endpoint,
        "preferredTransport": "JSONRPC",
        **members,
    }


def capability_list(*capabilities, endpoint=ENDPOINT, **members):
    listed = [
        {"id": each, "description": f"Does {each}.", "mode": "sync"} if isinstance(each, str) else each
        for each in capabilities or ("book", "cancel")
    ]
    return {
        "schemaVersion": "a2a/1.0",
        "name": "Ferry Desk",
        "version": "1.2.0",
        "protocols": ["a2a/1.0"],
        "endpoint": endpoint,
        "capabilities": listed,
        "auth": [{"type": "bearer"}],
        "rateLimit": {"requestsPerMinute": 120, "concurrentTasks": 4},
        **members,
    }


def peer_skill(name, **members):
    plain = {"description": f"Does {name}.", "input_schema": arguments(), "output_schema": None, "required_scopes": []}
    return {"name": name, **plain, "idempotent": True, "requires_approval": False, **members}


def peer_card(*skills, **members):
    return {
        "agent": "ferry-desk",
        "audience": "https://ferries.harbour.test",
        "version": "1.2.0",
        "provider": {"organisation": "Harbour", "service": "ferries"},
        "accepted_issuers": ["https://id.harbour.test"],
        "declared": ["ferries:book"],
        "required_scopes": ["ferries:book"],
        "limits": {"calls_per_minute": 120, "max_payload_bytes": 65536},
        "available": True,
        "skills": [peer_skill(each) if isinstance(each, str) else each for each in skills or ("book", "cancel")],
        **members,
    }


def snapshot(document, **known):
    body = json.dumps(document).encode()
    card = read_card(body)
    return Snapshot(card, body, **{"verdict": verify(card, [], "no keys are at hand"), **known})


def save(path, document):
    path.write_text(json.dumps(document, indent=2))
    return path
