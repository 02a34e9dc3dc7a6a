"""The forms that publish: own, configure, degrade, and the gate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from textual.dom import DOMNode

from cardwatch.errors import CardwatchError, Note
from cardwatch.fields import rows
from cardwatch.model import PERSON, Degrade, DegradePreview, Draft, Publishing
from cardwatch.text import listing
from cardwatch.times import format_duration, parse_duration
from cardwatch_tui.drawing.diff import card_rows, diff_lines, snapshot_rows
from cardwatch_tui.drawing.lines import Layout, Line, heading, prose, wrap
from cardwatch_tui.drawing.owned import degrade_words, draft_lines
from cardwatch_tui.live.backend import Backend, tell
from cardwatch_tui.screens.form import Field, Form, Values, retyped
from cardwatch_tui.screens.form_fields import SettingFields
from cardwatch_tui.steps import for_dashboard


def _wanted_degrade(values: Values, now: float) -> Degrade:
    limit = values["calls-per-minute"]
    if limit and not (limit.isdecimal() and len(limit) < 10):
        raise CardwatchError(f"'{limit}' is not a whole number of calls a minute")
    until = now + parse_duration(values["for"]) if values["for"] else None
    skills, drained = tuple(values.get("skill", ())), tuple(values.get("drain", ()))
    return Degrade(values["unavailable"], int(limit) if limit else None, skills, values["reason"], until, drained)


def _degrade_fields(standing: Degrade, skills: Sequence[str], endpoints: Sequence[str], now: float) -> list[Field]:
    """Every part of the standing degrade has a field, so that only what the person undoes comes back."""
    left = format_duration(max(round((standing.until - now) / 60), 1) * 60) if standing.until else ""
    fields = [
        Field("reason", "Reason", standing.reason, "it goes on the public card"),
        Field(
            "calls-per-minute",
            "Calls a minute",
            str(standing.calls_per_minute or ""),
            "stay available, with this limit",
        ),
        Field("for", "Restore after", left, "such as 30m; if empty, when you restore it"),
    ]
    if len(skills) > 1 or standing.skills:
        choices = list(dict.fromkeys([*skills, *standing.skills]))
        fields.append(Field("skill", "Withdraw", choices=choices, chosen=standing.skills))
    if len(endpoints) > 1 or standing.drained:
        choices = list(dict.fromkeys([*endpoints, *standing.drained]))
        fields.append(Field("drain", "Drain", choices=choices, chosen=standing.drained))
    return [*fields, Field("unavailable", "Unavailable", standing.unavailable, "even with something else chosen")]


def _previews_page(previews: Sequence[DegradePreview], callers: Mapping[str, str]) -> Layout:
    diffs = [card_rows(preview.before, preview.after) for preview in previews]

    def layout(width: int) -> Iterator[Line]:
        for preview, diff in zip(previews, diffs, strict=True):
            yield from wrap(
                [(f"{preview.name} will say: ", ""), (degrade_words(preview.degrade), "warning bold")], width
            )
            yield from prose(" ".join(note.text for note in preview.notes), width, "muted")
            if callers[preview.name]:
                yield from prose(f"It is needed by {callers[preview.name]}.", width, "warning")
            yield from heading("Preview", width, "served now → served next")
            yield from diff_lines(diff, width)

    return layout


def degrade_form(backend: Backend, names: Sequence[str]) -> Callable[[], Form[bool]]:
    """Reads the cards, so it blocks. What it returns builds the form, on the drawing loop."""
    owned, now = backend.registry.owned, backend.registry.now
    alone = len(names) == 1
    card = owned.contract(names[0])
    skills = [skill.id for skill in card.skills] if alone else []
    endpoints = list(dict.fromkeys(each.url for each in card.endpoints)) if alone else []

    def standing() -> Degrade:
        state = owned.state(names[0])
        state.drop_what_has_ended(now())
        return state.degrades.get(PERSON, Degrade())

    opened_on = standing() if alone else Degrade()
    fields = _degrade_fields(opened_on, skills, endpoints, now())
    callers = {name: listing(sorted({need.agent for need in backend.registry.needs.of(name)})) for name in names}
    previews: list[DegradePreview] = []

    def preview(values: Values) -> Layout:
        wanted = _wanted_degrade(values, now())
        # The field shows the end only to the minute.
        if opened_on.until and opened_on.until > now() and "for" not in retyped(fields, values):
            wanted = replace(wanted, until=opened_on.until)
        # What the form does not show is kept: the degrades of several cards, or one made since it opened.
        adding = not alone or standing() != opened_on
        previews[:] = [owned.preview_degrade(name, wanted, adding=adding) for name in names]
        return _previews_page(previews, callers)

    def publish(values: Values) -> bool:
        if alone and standing() != opened_on:
            preview(values)
        if (until := previews[0].degrade.until) and until <= now():
            raise CardwatchError("the end in that preview has passed; look at the new one, then publish")
        owned.degrade(previews)
        return True

    return lambda: Form(backend, f"Degrade {listing(names, 3)}", fields, "Publish", publish, preview)


def publish_form(backend: Backend, draft: Draft) -> Form[bool]:
    def preview(_: Values) -> Layout:
        diff = snapshot_rows(draft.published, draft.contract)
        return lambda width: draft_lines(draft, diff, width)

    def publish(values: Values) -> bool:
        override = values.get("override", "")
        backend.registry.owned.publish(draft, confirmed=True, override=override, reason=values["reason"])
        return True

    fields = [Field("reason", "Reason", hint="kept in the log")]
    if draft.needs_override and not draft.faults:
        fields.append(Field("override", "Override", hint="why this break may go out without a new major version"))
    verb = "Roll back" if draft.rollback_to else "Publish"
    return Form(backend, f"{verb} {draft.name}", fields, verb, publish, preview)


def own_form(backend: Backend, peer: str = "", address: str = "") -> Form[tuple[str, list[Note]]]:
    """For a watched peer it is filled in, so that enter is all that it takes."""
    settings = SettingFields(rows(Publishing), Publishing(address))
    warned_of: list[str] = []

    def warn_once(leaks: list[str]) -> None:
        if leaks != warned_of:
            warned_of[:] = leaks
            raise CardwatchError(f"{listing(leaks, 2)}. If it is meant to be public, press enter again.")

    def own(values: Values) -> tuple[str, list[Note]]:
        publishing = replace(Publishing(address), **settings.changes(values))
        signing = {"key_file": values["key"], "new_key": values["new_key"], "unsigned": values["unsigned"]}
        return backend.registry.owned.own(values["name"], publishing, **signing, on_leaks=warn_once)

    file, *targets = settings.fields
    fields = [
        file,
        Field("name", "Name", peer, "by default, from the card"),
        *targets,
        Field("key", "Key file", hint="sign with this private key (JWK or PEM)"),
        Field("new_key", "New key", False, "sign with a key made now"),
        Field("unsigned", "Unsigned", False, "drop a signature that the file came with"),
    ]
    return Form(
        backend, f"Own {peer}, with its history and needs" if peer else "Publish a card of ours", fields, "Publish", own
    )


def tell_notes(node: DOMNode, notes: Sequence[Note]) -> None:
    """In one message, so that they leave room for the outcome."""
    if notes:
        tell(node, " ".join(f"Note: {for_dashboard(note)}." for note in notes[:3]), "warning")


def configure_form(backend: Backend, name: str, publishing: Publishing) -> Form[bool]:
    owned, settings = backend.registry.owned, SettingFields(rows(Publishing), publishing)

    def configure(values: Values) -> bool:
        owned.configure(name, replace(owned.state(name).publishing, **settings.changes(values)))
        return True

    return Form(backend, f"Options of {name}", settings.fields, "Republish", configure)
