"""The forms that declare, edit and move needs, and that watch a called endpoint."""

from dataclasses import replace
from functools import partial

from textual.dom import DOMNode

from cardwatch.documents import Json, parse_json, read_json
from cardwatch.errors import CardwatchError, NotACard
from cardwatch.fields import words
from cardwatch.model import DECLARED, Added, Need
from cardwatch.text import listing
from cardwatch_tui.live.backend import Backend, tell
from cardwatch_tui.screens.form import Field, Form, Values


def _samples(text: str) -> tuple[Json, ...]:
    if not text.startswith(("{", "[", '"')):
        return (read_json(text),) if text else ()
    try:
        return (parse_json(text.encode()),)
    except NotACard as error:
        raise CardwatchError.of([error.note], "the sample cannot be read: ") from None


def _term_fields(need: Need) -> list[Field]:
    return [
        Field("scope", "Scopes held", " ".join(need.scopes), "so that a new scope it holds is no hit"),
        Field("version", "Version", need.version, "the versions it works with: 2, 2.1 or >=2.1.0"),
        Field("sample", "Add a sample", hint="a request that it sends: JSON, or a file"),
    ]


async def _ask(node: DOMNode, backend: Backend, title: str, need: Need, fields: list[Field]) -> None:
    registry = backend.registry

    def declare(values: Values) -> tuple[Need, list[str]]:
        named = replace(need, **{name: values[name] for name in ("agent", "peer", "skill") if name in values})
        # Declaring one again must not lose what the form does not show.
        same = (
            each for each in registry.needs.of(named.peer) if (each.agent, each.skill) == (named.agent, named.skill)
        )
        known = next(same, named)
        editing = bool(need.agent)
        wanted = replace(
            known,
            source=DECLARED,
            scopes=words(values["scope"]) or (() if editing else known.scopes),
            version=values["version"] or ("" if editing else known.version),
            samples=(*known.samples, *_samples(values["sample"])),
        )
        return wanted, registry.needs.declare(wanted)

    if declared := await node.app.push_screen_wait(Form(backend, title, fields, "Declare", declare)):
        saved, unmet = declared
        done = f"{saved.agent} needs {saved.skill or 'any skill'} of {saved.peer}."
        tell(node, f"{done} But {'; '.join(unmet)}" if unmet else done, "warning" if unmet else "information")


async def declare_need(node: DOMNode, backend: Backend, peer: str = "", skill: str = "") -> None:
    need = Need("", peer, skill)
    fields = [
        Field("agent", "Our agent", hint="the one that makes the calls; any name"),
        Field("peer", "Peer", peer, "its name in the list"),
        Field("skill", "Skill", skill, "any, if empty"),
        *_term_fields(need),
    ]
    await _ask(node, backend, "Declare a need", need, fields)


async def edit_need(node: DOMNode, backend: Backend, need: Need) -> None:
    await _ask(
        node, backend, f"{need.agent} needs {need.skill or 'any skill'} of {need.peer}", need, _term_fields(need)
    )


async def move_needs(node: DOMNode, backend: Backend, need: Need, suggested: str) -> None:
    def move(values: Values) -> tuple[str, list[str]]:
        return backend.registry.needs.move(need.peer, need.skill, values["to"])

    card = (await backend.read(partial(backend.registry.agents.snapshot, need.peer))).card
    title = f"Move every need of {need.skill} of {need.peer}"
    fields = [Field("to", "To the skill", suggested, f"it has {listing(card.skills_by_id, 8) or 'none'}")]
    if moved := await node.app.push_screen_wait(Form(backend, title, fields, "Move", move)):
        tell(node, f"Moved the needs of {listing(moved[1])} to {moved[0]}.")


async def watch_endpoint(node: DOMNode, backend: Backend, endpoint: str) -> None:
    def watch(values: Values) -> Added:
        return backend.registry.peers.add(values["address"], values["name"])

    fields = [
        Field("address", "Address", endpoint, "a card URL, base URL or domain"),
        Field("name", "Name", hint="by default, from the card"),
    ]
    if added := await node.app.push_screen_wait(Form(backend, "Watch this endpoint's agent", fields, "Watch", watch)):
        tell(node, f"Watching {added.agent.name}.")
