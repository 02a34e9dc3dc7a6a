"""Changes to who vouches for a card."""

from collections.abc import Iterator
from dataclasses import replace

from cardwatch.cards.document import Json, fingerprint, leaves, path_keys, value_at
from cardwatch.cards.members import fold
from cardwatch.cards.model import AVAILABILITY_EXTENSION
from cardwatch.cards.urls import is_url, normalise
from cardwatch.changes.change import Change, change
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import brief, listing
from cardwatch.trust.pins import Pins
from cardwatch.trust.signatures import unsigned_part
from cardwatch.trust.verdict import Trust, Verdict

_PATH = "/signatures"
_SENSITIVE_WORDS = ("endpoint", "interface", "security", "authenticat", "availab", "scopes", "issuers", "ratelimit")
_SENSITIVE_NAMES = ("url", "auth", "audience", "active", "status", "limits", "withdrawnskills", "preferredtransport")


def _content_differs(old: Snapshot | None, new: Snapshot) -> bool:
    if old is None:
        return True
    return fingerprint(unsigned_part(old.card.document)) != fingerprint(unsigned_part(new.card.document))


def _about_keys(rule: str, keys: dict[str, str], what: str) -> Change:
    names = listing(keys[key] or key for key in sorted(keys))
    return change(rule, _PATH, f"key {names} {what}", after=sorted(keys))


def _is_first_check(old: Snapshot | None, now: Verdict) -> bool:
    """A key set that was down at first sight is taken on trust when it answers, as it would have been then."""
    if old is None:
        return True
    return old.verdict.trust == Trust.KEYS_UNREACHABLE and set(now.signers.values()) <= set(old.verdict.claimed)


def _except(keys: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    return {key: kid for key, kid in keys.items() if key not in others}


def _key_changes(old: Snapshot | None, new: Snapshot, pins: Pins) -> Iterator[Change]:
    """For a card whose signature holds. That shows little, since whoever serves the card also serves its keys."""
    now = new.verdict
    first = not (pins.pinned or pins.retired) and _is_first_check(old, now)
    trusted = now.signers if first else pins.trusted_signers(now)
    if added := _except(trusted, pins.pinned):
        yield _about_keys("key-added", added, "now signs")
    strangers = _except(now.signers, trusted | pins.retired)
    if not trusted and len(strangers) < len(now.signers):
        yield _about_keys("key-retired", _except(now.signers, strangers), "was retired, and signs again")
    elif not trusted and set(strangers.values()) & set(pins.pinned.values()) - {""}:
        yield _about_keys("key-replaced", strangers, "is not the key that was pinned under that id")
    elif strangers:
        rule = "key-listed-only" if not trusted and strangers.keys() <= set(pins.listed) else "key-unvouched"
        yield _about_keys(rule, strangers, "now signs, and no pinned key names it as its successor")
        if pins.pinned and not trusted and _content_differs(old, new):
            yield _unverified(new, "no pinned key signs it")


def _unverified(new: Snapshot, why: str) -> Change:
    return change("change-unverified", _PATH, f"the card changed, and {why}", after=list(new.verdict.claimed))


def _is_sensitive(path: str, value: Json) -> bool:
    keys = [fold(key) for key in path_keys(path)]
    member = keys[2] if keys[0] == "skills" and len(keys) > 2 else keys[0]
    named = member in _SENSITIVE_NAMES or any(word in member for word in _SENSITIVE_WORDS)
    return named or AVAILABILITY_EXTENSION in fingerprint(value)


def _signed_endpoints(snapshot: Snapshot) -> set[str]:
    """An honest dual card repeats one of these in its unsigned `url`."""
    if any(path.startswith("/supportedInterfaces") for path in snapshot.verdict.unsigned_paths):
        return set()
    return {normalise(value) for _, value in leaves(snapshot.card.document.get("supportedInterfaces")) if is_url(value)}


def _place(path: str) -> tuple[str, ...]:
    return tuple(key for key in path_keys(path) if not key.isdecimal())


def _was_signed(old: Snapshot, path: str) -> bool:
    """If so, a wider signature may have been stripped in order to edit what a narrower one leaves out."""
    place = _place(path)
    left_out = any(place[: len(other)] == other for other in map(_place, old.verdict.unsigned_paths))
    return old.verdict.holds and not left_out and bool(value_at(old.card.document, path))


def _unsigned_values(old: Snapshot, new: Snapshot) -> Iterator[Change]:
    mirrored = _signed_endpoints(new)
    # By value within its place, so that moving up or down a list is not new.
    known = {(_place(path), fingerprint(value_at(old.card.document, path))) for path in old.verdict.unsigned_paths}
    for path in new.verdict.unsigned_paths:
        value = value_at(new.card.document, path)
        unchanged = (_place(path), fingerprint(value)) in known or value == value_at(old.card.document, path)
        if unchanged or (is_url(value) and normalise(value) in mirrored):
            continue
        if _is_sensitive(path, value) or _was_signed(old, path):
            summary = f"{path} is now {brief(value)}, and the signature does not cover it"
            yield change("unsigned-value", path, summary, after=value)


def _unchecked(old: Snapshot | None, new: Snapshot, pins: Pins, *, required: bool) -> Iterator[Change]:
    """For a card whose key set cannot be fetched. A forger can arrange that, so it excuses no change."""
    now = new.verdict
    if pins.pinned or (required and old):
        if _content_differs(old, new):
            yield _unverified(new, f"its signature cannot be checked: {now.problem}")
    elif required or (old and not set(old.verdict.claimed) & set(now.claimed)):
        summary = f"key {listing(now.claimed)} now signs, and cannot be checked: {now.problem}"
        yield change("key-unknown", _PATH, summary, after=list(now.claimed))


def _failed(was: Verdict, now: Verdict, *, pinned: bool, required: bool) -> Iterator[Change]:
    expected = pinned or required
    if now.trust == Trust.UNKNOWN_KEY:
        rule = "key-unannounced" if expected else "key-unknown"
        yield change(rule, _PATH, f"the signature cannot be checked: {now.problem}", after=list(now.claimed))
    elif now.trust == Trust.INVALID and (expected or now.claimed or was.claimed):
        yield change("signature-invalid", _PATH, f"the signature is invalid: {now.problem}")
    elif now.trust == Trust.UNSIGNED and (expected or was.claimed):
        yield change("signature-lost", _PATH, "the card is not signed" if required else "the signature is gone")


def _of_one_card(old: Snapshot | None, new: Snapshot, pins: Pins, *, required: bool = False) -> Iterator[Change]:
    was, now = old.verdict if old else Verdict(), new.verdict
    if now.holds:
        yield from _key_changes(old, new, pins)
        if old and (was.holds or pins.pinned):
            yield from _unsigned_values(old, new)
    elif now.trust == Trust.KEYS_UNREACHABLE:
        yield from _unchecked(old, new, pins, required=required)
    elif pins.pinned or required or not old or (was.trust, was.claimed) != (now.trust, now.claimed):
        yield from _failed(was, now, pinned=bool(pins.pinned), required=required)


def _extended_alone(snapshot: Snapshot | None) -> Snapshot | None:
    if not (snapshot and (extended := snapshot.extended)):
        return None
    return Snapshot(extended.card, extended.body, snapshot.url, verdict=extended.verdict or Verdict())


def _of_extended(old: Snapshot | None, new: Snapshot, pins: Pins) -> Iterator[Change]:
    """Many peers sign only their public card, so an extended one has to verify only once it has done so."""
    was, now = old.verdict if old else Verdict(), new.verdict
    if not was.holds:
        if pins.pinned and now.trust == Trust.INVALID != was.trust and set(now.claimed) & set(pins.pinned.values()):
            yield from _failed(was, now, pinned=True, required=False)
    elif now.trust == Trust.KEYS_UNREACHABLE and not _content_differs(old, new):  # the baseline must not follow it
        yield change("key-unknown", _PATH, f"the signature cannot be checked: {now.problem}", after=list(now.claimed))
    else:
        own = Pins().following(was, ())
        both = replace(pins, pinned=pins.pinned | own.pinned, successors=own.successors | pins.successors)
        yield from _of_one_card(old, new, both)


def trust_changes(
    old: Snapshot | None, new: Snapshot, pins: Pins | None, *, required: bool = False
) -> Iterator[Change]:
    """Without `old` nothing was accepted yet. Without `pins`, the keys that signed `old` are the pinned ones."""
    pins = pins or Pins().following(old.verdict if old else Verdict(), ())
    public = list(_of_one_card(old, new, pins, required=required))
    yield from public
    if extended := _extended_alone(new):
        said = [(each.key, each.after) for each in public]
        for each in _of_extended(_extended_alone(old), extended, pins.following(new.verdict, pins.listed)):
            if (each.key, each.after) not in said:
                yield replace(each, path=f"/extended{each.path}", summary=f"on the extended card, {each.summary}")
