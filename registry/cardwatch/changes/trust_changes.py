"""Changes to who vouches for a card."""

from collections.abc import Iterator

from cardwatch.cards.document import Json, fingerprint, leaves, path_keys, value_at
from cardwatch.cards.members import fold
from cardwatch.cards.model import AVAILABILITY_EXTENSION
from cardwatch.cards.urls import is_url, normalise
from cardwatch.changes.change import Change, change
from cardwatch.changes.snapshot import Snapshot
from cardwatch.text import brief, listing
from cardwatch.trust.pins import Pins
from cardwatch.trust.verdict import Trust, Verdict

_PATH = "/signatures"
_SENSITIVE_WORDS = ("endpoint", "interface", "security", "authenticat", "availab", "scopes", "issuers", "ratelimit")
_SENSITIVE_NAMES = ("url", "auth", "audience", "active", "status", "limits", "withdrawnskills", "preferredtransport")


def _key_changes(verdict: Verdict, pins: Pins) -> Iterator[Change]:
    signers, kids = verdict.signers, listing(verdict.signers.values())
    after = sorted(signers)
    if fresh := signers.keys() - pins.pinned.keys():
        if signers.keys() & pins.pinned.keys() or not (pins.pinned or fresh & pins.retired.keys()):
            yield change("key-added", _PATH, f"key {listing(signers[key] for key in sorted(fresh))} now signs")
        elif fresh <= pins.retired.keys():
            yield change("key-retired", _PATH, f"the card is signed by the retired key {kids}", after=after)
        elif set(signers.values()) & set(pins.pinned.values()):
            yield change("key-replaced", _PATH, f"the key id {kids} now stands for another key", after=after)
        elif fresh & set(pins.listed):
            yield change("key-listed-only", _PATH, f"key {kids} signs alone; it was only listed before", after=after)
        else:
            yield change("key-unannounced", _PATH, f"the card is signed by the unannounced key {kids}", after=after)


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


def _unsigned_values(old: Snapshot, new: Snapshot) -> Iterator[Change]:
    mirrored = _signed_endpoints(new)
    # By value within its place, so that moving up or down a list is not new.
    known = {(_place(path), fingerprint(value_at(old.card.document, path))) for path in old.verdict.unsigned_paths}
    for path in new.verdict.unsigned_paths:
        value = value_at(new.card.document, path)
        unchanged = (_place(path), fingerprint(value)) in known or value == value_at(old.card.document, path)
        if _is_sensitive(path, value) and not unchanged and not (is_url(value) and normalise(value) in mirrored):
            summary = f"{path} is now {brief(value)}, and the signature does not cover it"
            yield change("unsigned-value", path, summary, after=value)


def _place(path: str) -> tuple[str, ...]:
    return tuple(key for key in path_keys(path) if not key.isdecimal())


def trust_changes(
    old: Snapshot | None, new: Snapshot, pins: Pins | None, *, required: bool = False
) -> Iterator[Change]:
    """Without `old` nothing was accepted yet. Without `pins`, the keys that signed `old` are the pinned ones."""
    was, now = old.verdict if old else Verdict(), new.verdict
    pins = pins or Pins(dict(was.signers))
    expected = required or bool(pins.pinned)
    if now.holds:
        yield from _key_changes(now, pins)
        if old and was.holds:
            yield from _unsigned_values(old, new)
    elif old and (was.trust, was.claimed) == (now.trust, now.claimed) and not (pins.pinned or required):
        return
    elif now.trust == Trust.UNSIGNED:
        if expected or was.claimed:
            yield change("signature-lost", _PATH, "the card is not signed" if required else "the signature is gone")
    elif now.trust == Trust.INVALID:
        if expected or now.claimed or was.claimed:
            yield change("signature-invalid", _PATH, f"the signature is invalid: {now.problem}")
    elif now.trust == Trust.UNKNOWN_KEY:
        rule = "key-unannounced" if expected else "key-unknown"
        yield change(rule, _PATH, f"the signature cannot be checked: {now.problem}", after=list(now.claimed))
    elif was.claimed and not was.holds and not set(was.claimed) & set(now.claimed):
        summary = f"the signing key went from {listing(was.claimed)} to {listing(now.claimed)}, and neither was checked"
        yield change("key-unknown", _PATH, summary, after=list(now.claimed))
