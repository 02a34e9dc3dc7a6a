"""The forms that add, edit, import and export peers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cardwatch.errors import CardwatchError
from cardwatch.fields import HEADERS, NEW_PEER_SETTINGS, PEER_SETTINGS, Access, Settings, parse_headers, rows, words
from cardwatch.model import Added, Agent, Contents, Imported, parse_address
from cardwatch.text import listing, plural
from cardwatch.times import parse_duration
from cardwatch_tui.live.backend import Backend
from cardwatch_tui.screens.file_form import file_form
from cardwatch_tui.screens.form import Field, Form, Values
from cardwatch_tui.screens.form_fields import SettingFields
from cardwatch_tui.screens.import_review import ImportForm


def read_headers(text: str) -> dict[str, str]:
    return parse_headers(HEADERS.split(text))


def add_form(backend: Backend) -> Form[Added]:
    peers = backend.registry.peers
    defaults = peers.default_settings()
    options = SettingFields(NEW_PEER_SETTINGS, peers.in_effect(defaults))

    def add(values: Values) -> Added:
        if not values["address"]:
            raise CardwatchError("give the peer's address, such as https://agent.example.com")
        return peers.add(values["address"], values["name"], replace(defaults, **options.changes(values)))

    fields = [
        Field("address", "Address", hint="an agent's URL or domain, or an MCP endpoint"),
        Field("name", "Name", hint="by default, from the card"),
        *options.fields,
    ]
    return Form(backend, "Add a peer", fields, "Add", add, fold_at="header")


def edit_form(backend: Backend, agent: Agent) -> Form[str]:
    options = SettingFields(PEER_SETTINGS, backend.registry.peers.in_effect(agent.settings))

    def save(values: Values) -> str:
        address = "" if values["address"] == agent.address else values["address"]
        saved = backend.registry.peers.change(agent.name, options.changes(values), address=address)
        if saved.settings.origin in ("", parse_address(saved.address).origin):
            return f"Saved {agent.name}."
        return f"Saved {agent.name}. Its credentials stay with {saved.settings.origin} until you give them anew."

    fields = [Field("address", "Address", agent.address), *options.fields]
    return Form(backend, f"Edit {agent.name}", fields, "Save", save, fold_at="header")


def labels_form(backend: Backend, names: Sequence[str]) -> Form[str]:
    """What it makes sense to change for many peers at once."""

    def save(values: Values) -> str:
        changes = {"interval": parse_duration(values["every"])} if values["every"] else {}
        backend.registry.peers.change_many(names, changes, label=words(values["label"]), unlabel=words(values["drop"]))
        return f"Saved {listing(names, 3)}."

    fields = [
        Field("every", "Poll every", hint="unchanged if empty"),
        Field("label", "Add labels"),
        Field("drop", "Drop labels"),
    ]
    return Form(backend, f"Edit {plural(len(names), 'peer')}", fields, "Save", save)


def import_form(backend: Backend) -> Form[Imported]:
    defaults = backend.registry.peers.default_settings()
    options = SettingFields(rows(Settings, only=["interval", "labels", "ca"]), defaults)

    def read(values: Values) -> Contents:
        if not values["file"]:
            raise CardwatchError("give a file or a URL to import")
        return backend.registry.transfer.read(
            values["file"],
            defaults=replace(defaults, **options.changes(values)),
            access=Access(headers=tuple(read_headers(values["header"]).items())),
            fetch=values["fetch"],
            known_as=values["source"],
        )

    fields = [
        Field("file", "File or URL", hint="a list, CSV, MCP config, catalog or export"),
        *options.fields,
        Field("header", "Headers", hint="sent only to a URL above: Name=env:TOKEN; …"),
        Field("source", "Source name", hint="by default, its path or URL"),
        Field("fetch", "Nested", False, "fetch the catalogs that a file names"),
        Field("prune", "Prune", False, "remove what it added and no longer lists"),
        Field("dry_run", "Plan first", False, "show what would change, and ask"),
    ]
    return ImportForm(backend, fields, read)


def export_form(backend: Backend) -> Form[Path]:
    fields = [
        Field("file", "File", "peers.toml", "where to write the TOML"),
        Field("label", "Only labels", hint="every peer, if empty"),
    ]
    export = backend.registry.transfer.export
    return file_form(backend, "Export peers and needs", fields, lambda values: export(words(values["label"])))
