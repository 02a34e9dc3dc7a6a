"""The forms that add, edit and import peers."""

from collections.abc import Sequence
from dataclasses import replace

from cardwatch.errors import CardwatchError
from cardwatch.net.addresses import parse_address
from cardwatch.operations.peer_settings import parse_headers
from cardwatch.operations.peers import Added
from cardwatch.operations.transfer import Imported
from cardwatch.store.agents import Agent
from cardwatch.store.settings import Settings
from cardwatch.text import listing, plural
from cardwatch.times import format_duration, parse_duration
from cardwatch_tui.live.backend import Backend
from cardwatch_tui.screens.form import Field, Form, Values


def words(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def read_headers(text: str) -> dict[str, str]:
    return parse_headers(filter(None, map(str.strip, text.split(";"))))


def _headers_text(settings: Settings) -> str:
    return "; ".join(f"{name}={reference}" for name, reference in settings.headers.items())


def _setting_fields(settings: Settings) -> list[Field]:
    return [
        Field("every", "Poll every", format_duration(settings.interval), "such as 30s or 5m"),
        Field("label", "Labels", " ".join(settings.labels), "words to filter and route alerts by"),
        Field("header", "Headers", _headers_text(settings), "Authorization=Bearer env:TOKEN; …"),
        Field("ca", "CA file", settings.ca, "a private certificate authority, in PEM"),
        Field("jwks", "Only keys", settings.jwks, "a JWKS file or URL; no other key may sign"),
        Field("require-signature", "Signature", settings.require_signature, "alert unless the card is signed"),
    ]


def _with_values(settings: Settings, values: Values) -> Settings:
    retyped = values["header"] != _headers_text(settings)
    return replace(
        settings,
        interval=parse_duration(values["every"]),
        labels=words(values["label"]),
        headers=read_headers(values["header"]) if retyped else settings.headers,
        ca=values["ca"],
        jwks=values["jwks"],
        require_signature=values["require-signature"],
    )


def add_form(backend: Backend) -> Form[Added]:
    peers = backend.registry.peers
    defaults = peers.default_settings()

    def add(values: Values) -> Added:
        if not values["address"]:
            raise CardwatchError("give the peer's address, such as https://agent.example.com")
        return peers.add(values["address"], values["name"], _with_values(defaults, values))

    fields = [
        Field("address", "Address", hint="a card URL, base URL, domain or e-mail address"),
        Field("name", "Name", hint="by default, from the card"),
        *_setting_fields(defaults),
    ]
    return Form(backend, "Add a peer", fields, "Add", add)


def edit_form(backend: Backend, agent: Agent) -> Form[str]:
    registry, settings = backend.registry, agent.settings

    def save(values: Values) -> str:
        wanted = _with_values(registry.agents.get(agent.name).settings, values)
        wanted = replace(wanted, ignore=tuple(values["ignore"].split()), needs_complete=values["needs-complete"])
        saved = registry.peers.edit(agent.name, address=values["address"], settings=wanted)
        if saved.settings.origin in ("", parse_address(saved.address).origin):
            return f"Saved {agent.name}."
        return f"Saved {agent.name}. Its credentials stay with {saved.settings.origin} until you give them anew."

    fields = [
        Field("address", "Address", agent.address),
        *_setting_fields(settings),
        Field("ignore", "Ignore", " ".join(settings.ignore), "paths whose changes do not count; * is one step"),
        Field("needs-complete", "Needs", settings.needs_complete, "all are declared: mute breaks that hit none"),
    ]
    return Form(backend, f"Edit {agent.name}", fields, "Save", save)


def labels_form(backend: Backend, names: Sequence[str]) -> Form[str]:
    """What it makes sense to change for many peers at once."""
    registry = backend.registry

    def save(values: Values) -> str:
        interval = parse_duration(values["every"]) if values["every"] else None
        dropped = words(values["drop"])
        for name, agent in registry.agents.named(names).items():
            old = agent.settings
            labels = tuple(each for each in (*old.labels, *words(values["label"])) if each not in dropped)
            registry.peers.edit(name, settings=replace(old, interval=interval or old.interval, labels=labels))
        return f"Saved {listing(names, 3)}."

    fields = [
        Field("every", "Poll every", hint="unchanged if empty"),
        Field("label", "Add labels"),
        Field("drop", "Drop labels"),
    ]
    return Form(backend, f"Edit {plural(len(names), 'peer')}", fields, "Save", save)


def import_form(backend: Backend) -> Form[Imported]:
    def run(values: Values) -> Imported:
        if not values["source"]:
            raise CardwatchError("give a file or a URL to import")
        return backend.registry.transfer.import_from(values["source"])

    fields = [Field("source", "File or URL", hint="a list of addresses, a catalog, or an export")]
    return Form(backend, "Import peers", fields, "Import", run)
