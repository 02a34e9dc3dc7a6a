"""Checking a card's signatures against the keys that are trusted for it."""

import math
from collections.abc import Iterator, Sequence
from itertools import tee
from typing import TYPE_CHECKING, NamedTuple

from cardwatch.cards.model import Card
from cardwatch.text import listing
from cardwatch.trust.coverage import unsigned_paths
from cardwatch.trust.recipes import Payload, payloads
from cardwatch.trust.signatures import Signature, read_signatures
from cardwatch.trust.verdict import Trust, Verdict

if TYPE_CHECKING:  # a card without signatures is checked without loading joserfc
    from cardwatch.trust.jws import PublicKey


class _Match(NamedTuple):
    signature: Signature
    key: "PublicKey"
    payload: Payload


def _match(signature: Signature, keys: Sequence["PublicKey"], candidates: Iterator[Payload]) -> _Match | None:
    for payload in candidates:
        for key in keys:
            if key.signed(payload.data, signature.protected, signature.signature):
                return _Match(signature, key, payload)
    return None


def _keys_named_by(signature: Signature, keys: Sequence["PublicKey"]) -> list["PublicKey"]:
    return [key for key in keys if key.kid == signature.kid or not signature.kid or not key.kid][:4]


def _is_asymmetric(signature: Signature) -> bool:
    return signature.algorithm.startswith(("ES", "RS", "PS", "Ed"))


def _matches(card: Card, signatures: list[Signature], keys: Sequence["PublicKey"]) -> list[_Match]:
    checkable = [(each, named) for each in signatures if _is_asymmetric(each) and (named := _keys_named_by(each, keys))]
    streams = tee(payloads(card.document), len(checkable))
    return [match for pair, stream in zip(checkable, streams, strict=True) if (match := _match(*pair, stream))]


def _why_none_holds(signatures: list[Signature], keys: Sequence["PublicKey"], outage: str) -> tuple[Trust, str]:
    usable = [signature for signature in signatures if _is_asymmetric(signature)]
    if not usable:
        algorithm = signatures[0].algorithm
        return Trust.INVALID, f"the algorithm '{algorithm}' is not allowed" if algorithm else "the header is unreadable"
    if checked := [signature.kid for signature in usable if _keys_named_by(signature, keys)]:
        return Trust.INVALID, f"the card does not match its signature by key {listing(dict.fromkeys(checked))}"
    if outage:
        return Trust.KEYS_UNREACHABLE, outage
    return Trust.UNKNOWN_KEY, f"no trusted key has the id {listing(dict.fromkeys(each.kid for each in usable))}"


def _verdict(card: Card, matches: list[_Match], claimed: tuple[str, ...]) -> Verdict:
    signed = {payload.recipe: payload for _, _, payload in matches}
    covered = {recipe: payload.covered() for recipe, payload in signed.items() if payload.tree is not None}
    best = max(signed, key=lambda recipe: len(covered[recipe]) if recipe in covered else math.inf)
    left_out = {best: ()} | {recipe: unsigned_paths(card.document, paths) for recipe, paths in covered.items()}
    unsigned = left_out[best]
    return Verdict(
        Trust.PARTIAL if unsigned else Trust.VERIFIED,
        f"the signature leaves out {listing(unsigned)}" if unsigned else "",
        best,
        unsigned,
        # A key vouches only for what it signed: a narrow signature lifted onto a forgery does not make it a signer.
        {key.thumbprint: key.kid for _, key, payload in matches if set(left_out[payload.recipe]) <= set(unsigned)},
        claimed,
        {key.thumbprint: list(signature.successors) for signature, key, _ in matches if signature.successors},
    )


def verify(card: Card, keys: Sequence["PublicKey"], outage: str = "") -> Verdict:
    """One good signature is enough, and the one that covers most decides. `outage` says why keys may be missing."""
    if not card.document.get("signatures"):
        return Verdict()
    signatures = read_signatures(card.document)
    claimed = tuple(dict.fromkeys(signature.kid for signature in signatures))
    if not signatures:
        return Verdict(Trust.INVALID, "the signatures are not in JWS form")
    if card.duplicate_members:
        return Verdict(Trust.INVALID, f"the member '{card.duplicate_members[0]}' appears twice", claimed=claimed)

    matches = _matches(card, signatures, keys)
    if not matches:
        return Verdict(*_why_none_holds(signatures, keys, outage), claimed=claimed)
    # By thumbprint, so that listing a revoked key a second time does not bring it back.
    faults = {key.thumbprint: key.fault for key in keys if key.fault}
    if good := [match for match in matches if match.key.thumbprint not in faults]:
        return _verdict(card, good, claimed)
    key = matches[0].key
    return Verdict(Trust.INVALID, f"key {key.kid or key.thumbprint} {faults[key.thumbprint]}", claimed=claimed)
