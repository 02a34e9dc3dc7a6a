"""Every rule, with its level and why. Diffs, alerts, `cardwatch rules` and the docs all read this table."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    SECURITY = "security"
    BREAKING = "breaking"
    REVIEW = "review"
    OPERATIONAL = "operational"
    MINOR = "minor"
    COSMETIC = "cosmetic"

    @property
    def rank(self) -> int:
        """0 is the worst."""
        return _RANKS[self]

    def at_least(self, other: "Level") -> bool:
        return self.rank <= other.rank


_RANKS = {level: rank for rank, level in enumerate(Level)}
SECURITY, BREAKING, REVIEW, OPERATIONAL, MINOR, COSMETIC = Level


@dataclass(frozen=True)
class Rule:
    id: str
    area: str
    level: Level
    why: str


REMARKS = ("version-not-bumped", "removed-before-sunset")
"""These only ever accompany a break, and are shown with its alert instead of opening their own."""

_TABLE: dict[str, list[tuple[str, Level, str]]] = {
    "skills": [
        ("skill-removed", BREAKING, "Calls to the skill fail."),
        ("skill-renamed", BREAKING, "Calls that use the old id fail."),
        ("skill-ids-generated", REVIEW, "The ids are made afresh at each start, so callers must find skills by name."),
        ("skill-added", MINOR, "Callers keep working."),
        ("skill-deprecated", OPERATIONAL, "The skill still works, and its end is announced."),
        ("skill-succeeded", OPERATIONAL, "A newer id is served beside it, so its days are numbered."),
        ("skill-reworded", COSMETIC, "Its name, description, tags, examples or typical time changed."),
    ],
    "behaviour": [
        ("call-mode-changed", BREAKING, "A caller built for a direct reply, or for a callback, gets the other."),
        ("call-mode-unclear", REVIEW, "The skill began or ceased to say that it is async."),
        ("approval-required", BREAKING, "Unattended calls now wait for a person."),
        ("approval-dropped", REVIEW, "Calls that waited for a person now act at once."),
        ("hints-worsened", REVIEW, "The tool may now write, destroy, act twice or reach outside, by its own hints."),
        ("hints-improved", MINOR, "The tool's hints admit to fewer risks."),
        ("idempotence-lost", BREAKING, "A retry may now act twice."),
        ("idempotence-gained", MINOR, "Callers keep working."),
    ],
    "modes": [
        ("input-mode-removed", BREAKING, "Requests of that media type are refused."),
        ("input-mode-added", MINOR, "Callers keep working."),
        ("output-mode-removed", BREAKING, "Callers that ask for that media type no longer get it."),
        ("output-mode-added", MINOR, "Callers choose the modes they accept."),
        ("modes-unstated", REVIEW, "The card no longer says which media types work."),
    ],
    "input": [
        ("input-required-added", BREAKING, "A request without the argument is refused. Proved by a witness."),
        ("input-narrowed", BREAKING, "A request that was valid is refused. Proved by a witness."),
        ("input-field-removed", REVIEW, "The argument is still let through, but may now be ignored."),
        ("input-field-added", MINOR, "An optional argument; callers keep working."),
        ("input-widened", MINOR, "Every request that was valid still is."),
        ("input-schema-added", REVIEW, "Nothing shows that earlier requests fit it."),
    ],
    "output": [
        ("output-widened", BREAKING, "A reply may now be one that callers refuse. Proved by a witness."),
        ("output-field-removed", REVIEW, "Callers that read the optional field may no longer get it."),
        ("output-field-added", MINOR, "Callers keep working."),
        ("output-narrowed", MINOR, "Every reply is still one that callers accept."),
        ("output-schema-added", MINOR, "Replies are now described."),
    ],
    "schemas": [
        ("schema-undecided", REVIEW, "The change could be proved neither safe nor breaking."),
        ("schema-format-changed", REVIEW, "Whether a `format` is enforced is up to the validator."),
        ("schema-default-changed", REVIEW, "A request that leaves the value out may now do something else."),
        ("schema-encoding-changed", REVIEW, "The same value may now be read another way."),
        ("schema-annotation-changed", REVIEW, "A keyword that validators skip changed, and clients may act on it."),
        ("schema-removed", REVIEW, "The contract can no longer be checked."),
        ("schema-unreachable", REVIEW, "A schema behind `$ref` cannot be fetched, so its changes go unseen."),
        ("schema-reworded", COSMETIC, "The schema accepts the same values."),
    ],
    "text": [
        ("text-for-model", REVIEW, "A description gained hidden characters, or markup or an order aimed at a model."),
    ],
    "destinations": [
        ("endpoint-other-site", SECURITY, "Calls and credentials would go to another site."),
        ("endpoint-insecure", SECURITY, "Calls and credentials would travel unencrypted."),
        ("auth-other-site", SECURITY, "Client secrets or logins would go to another site."),
        ("auth-insecure", SECURITY, "Client secrets or logins would travel unencrypted."),
        ("extension-other-site", SECURITY, "An extension would send data or payments to another site."),
        ("extension-insecure", SECURITY, "An extension would send data or payments unencrypted."),
        ("destination-ambiguous", SECURITY, "Clients could read the address's host in two ways, or not at all."),
        ("endpoint-new-origin", REVIEW, "Calls may go to a host or port that nobody approved."),
        ("preferred-endpoint-changed", REVIEW, "Clients take the first endpoint that they speak, and that changed."),
        ("tenant-added", REVIEW, "Calls may go to another customer or agent of the same service."),
        ("auth-new-service", REVIEW, "Client secrets or logins may go to a token service that nobody approved."),
        ("extension-destination-changed", REVIEW, "An extension names an address or payee that nobody approved."),
        ("destination-blank", REVIEW, "An address went blank, so clients guess or fail."),
        ("destination-returned", REVIEW, "An address that was retired is back; an old card may have been replayed."),
    ],
    "endpoints": [
        ("endpoint-moved", BREAKING, "Calls to the old address fail."),
        ("endpoint-removed", BREAKING, "Calls to the address fail."),
        ("binding-removed", BREAKING, "Callers that use the binding fail."),
        ("tenant-changed", BREAKING, "Calls that name the old tenant fail."),
        ("protocol-removed", BREAKING, "Callers that speak the protocol version fail."),
        ("protocol-unclear", REVIEW, "The binding or protocol label changed, and the wire may or may not have."),
        ("binding-misspelled", REVIEW, "Clients match a binding by its exact spelling, and skip the endpoint."),
        ("other-address-removed", REVIEW, "A home-made endpoint member beside the official one went or moved."),
        ("endpoint-added", MINOR, "Callers keep working."),
        ("legacy-members-removed", BREAKING, "0.3 clients can no longer read the card."),
    ],
    "capabilities": [
        ("capability-removed", BREAKING, "Callers that rely on it fail."),
        ("capability-added", MINOR, "Callers keep working."),
        ("extension-removed", BREAKING, "Callers that rely on it fail."),
        ("extension-required", BREAKING, "Callers that do not opt in are refused."),
        ("required-extension-changed", REVIEW, "Every caller uses it, and its params mean what its author says."),
        ("extension-params-changed", REVIEW, "Callers that use the extension act on its params, such as a price."),
        ("extension-added", MINOR, "It is optional, so callers keep working."),
        ("extension-changed", COSMETIC, "Only prose, links or live values in its params changed, or it offers more."),
    ],
    "auth": [
        ("auth-dropped", SECURITY, "Anyone may now call, or this is not the same agent."),
        ("auth-required", BREAKING, "Calls without credentials are refused."),
        ("auth-changed", BREAKING, "Credentials that were enough satisfy none of the new requirements."),
        ("scope-added", BREAKING, "Tokens without the scope are refused."),
        ("audience-changed", BREAKING, "Tokens minted for the old audience are refused."),
        ("issuer-removed", BREAKING, "Tokens from that issuer are refused."),
        ("auth-weakened", REVIEW, "A credential or check that every caller needed is no longer asked for."),
        ("scope-unavailable", REVIEW, "A required scope is no longer one that the token service offers."),
        ("auth-unclear", REVIEW, "The auth changed in a way that the card leaves open, or is too tangled to compare."),
        ("auth-relaxed", MINOR, "Every credential that worked still does."),
    ],
    "trust": [
        ("signature-lost", SECURITY, "The card was signed, or must be, and is not."),
        ("signature-invalid", SECURITY, "The card is not what its key signed."),
        ("key-unannounced", SECURITY, "A signature is expected, and its key is not in the key set."),
        ("key-replaced", SECURITY, "A known key id now stands for other key material."),
        ("key-retired", SECURITY, "A key that had been rotated out signs again."),
        ("change-unverified", SECURITY, "A key is pinned, the card changed, and no trusted key's signature holds."),
        ("unsigned-value", SECURITY, "An address, auth, availability or once-signed value is outside the signature."),
        ("key-listed-only", REVIEW, "A key from the key set now signs alone, and no pinned key names it."),
        ("key-unvouched", REVIEW, "A new key signs, and no pinned key names it as its successor."),
        ("key-unknown", REVIEW, "The card is signed by a key that we cannot check."),
        ("keys-unreachable", REVIEW, "The key set cannot be fetched, so new signatures go unchecked."),
        ("key-added", MINOR, "A key at first sight, or one that a pinned key names as its successor."),
    ],
    "identity": [
        ("card-insecure", SECURITY, "The card is now redirected from https to http."),
        ("card-removed", BREAKING, "In a diff of two folders, the new one lacks the card."),
        ("card-added", MINOR, "In a diff of two folders, only the new one has the card."),
        ("card-redirected", REVIEW, "The card now comes from another site."),
        ("agent-renamed", REVIEW, "This may be another agent at the same address."),
        ("spelling-unaccepted", REVIEW, "Official clients skip or refuse what they could read before."),
        ("value-unstated", REVIEW, "A version, binding or audience is no longer stated, so its changes go unseen."),
        ("card-reworded", COSMETIC, "The description, provider or links changed."),
        ("card-respelled", COSMETIC, "The card says the same in another dialect or spelling."),
    ],
    "version": [
        ("version-not-bumped", BREAKING, "A break came without a new major (a new minor under 0.x)."),
        ("removed-before-sunset", BREAKING, "A skill went before its announced end."),
        ("version-decreased", REVIEW, "This may be a rollback or a stale replica."),
        ("version-unwanted", REVIEW, "The version no longer fits a declared need."),
        ("card-deprecated", OPERATIONAL, "This version still works, and its end is announced."),
        ("deprecation-lifted", MINOR, "Callers keep working."),
        ("version-changed", COSMETIC, "The label alone changes no call."),
    ],
    "availability": [
        (
            "withdrawal-overdue",
            BREAKING,
            "A withdrawn skill or a drained endpoint overstayed its stated end, or seven days.",
        ),
        ("withdrawal-endless", REVIEW, "The stated end is over 31 days away or is no date, so this may be a removal."),
        ("unavailable", OPERATIONAL, "The agent says that it is not serving normally."),
        ("skill-withdrawn", OPERATIONAL, "The skill is out of service for a while."),
        ("endpoint-drained", OPERATIONAL, "The endpoint is out of service for a while, and another stands in."),
        ("limit-lowered", OPERATIONAL, "The same calls work, but fewer, smaller or slower."),
        ("available", MINOR, "The agent serves normally again."),
        ("skill-returned", MINOR, "A withdrawn skill is back."),
        ("endpoint-returned", MINOR, "A drained endpoint is back."),
        ("limit-raised", MINOR, "Callers keep working."),
    ],
    "unknown members": [
        ("unknown-member-removed", REVIEW, "A value went, or a name left a list, and callers may have relied on it."),
        ("unknown-url-changed", REVIEW, "Callers may use that address."),
        ("unknown-contract-changed", REVIEW, "A value came or changed, and nothing shows that to be harmless."),
        ("comparison-failed", REVIEW, "Part of the card could not be compared."),
        (
            "unknown-member-changed",
            COSMETIC,
            "Only prose, links or live values changed, or more is offered.",
        ),
    ],
    "polling": [
        ("peer-down", OPERATIONAL, "Three polls in a row brought no card."),
        ("endpoint-down", OPERATIONAL, "Three probes in a row found the endpoint down, not A2A, or refusing us."),
        ("credential-failed", OPERATIONAL, "A token service or command of ours fails, so its peers go unwatched."),
        ("extended-card-unreachable", REVIEW, "The extended card cannot be fetched, so its changes go unseen."),
        ("certificate-expiring", OPERATIONAL, "Its TLS certificate is overdue for renewal; calls fail when it ends."),
        ("incident", OPERATIONAL, "Five or more peers began to fail within one interval."),
    ],
    "owned cards": [
        ("own-break-published", BREAKING, "A deploy of our agent broke its card, and the served card followed it."),
        ("own-card-held", REVIEW, "Our agent's card changed in a way that needs a person; the served card is behind."),
        ("own-card-unreadable", OPERATIONAL, "Our agent's own card cannot be read, so the served card may be behind."),
        ("public-card-differs", REVIEW, "The public address does not serve what we published."),
        ("publish-failed", OPERATIONAL, "A target could not be written; it is retried."),
        ("health-degraded", OPERATIONAL, "The health probe failed and marked the card unavailable."),
    ],
}

RULES = {id_: Rule(id_, area, level, why) for area, rows in _TABLE.items() for id_, level, why in rows}
