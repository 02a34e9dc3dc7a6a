"""What the operator has set for one agent.

To add a setting, add a field with its `Setting`. That gives it an option of `add` and `edit`, a place in the
dashboard's forms, and a key in exports. It is stored as JSON, so it needs no migration.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from typing import Annotated

from cardwatch.changes.policy import Policy
from cardwatch.errors import CardwatchError, Give
from cardwatch.net.access import COMMAND, Access, OAuthClient, split_reference
from cardwatch.net.policy import Reach
from cardwatch.settings.fields import FILE, SWITCH, TEXT, Changes, Setting, rows
from cardwatch.store import setting_kinds as kinds
from cardwatch.store.database import load_fields


@dataclass(frozen=True)
class Settings:
    interval: Annotated[
        float,
        Setting(
            kinds.INTERVAL,
            "every",
            "How often to poll (default 60s).",
            "Poll every",
            "such as 30s or 5m",
            key="every",
            from_anyone=True,
        ),
    ] = 60
    timeout: Annotated[
        float,
        Setting(
            kinds.TIMEOUT,
            "timeout",
            "How long to wait for each reply (default 10s).",
            "Timeout",
            "for each reply; 10s if empty",
        ),
    ] = 0
    # None leaves it to config.toml.
    probe: Annotated[
        bool | None,
        Setting(
            SWITCH,
            "probe/no-probe",
            "Also check that the agent's endpoint answers.",
            "Probe",
            "also check that its endpoint answers",
        ),
    ] = None
    paused: Annotated[bool, Setting(SWITCH)] = False
    labels: Annotated[
        tuple[str, ...],
        Setting(
            kinds.LABELS,
            "label",
            "A label to filter and route by.",
            "Labels",
            "words to filter and route alerts by",
            from_anyone=True,
        ),
    ] = ()
    origin: Annotated[str, Setting(kinds.ORIGIN)] = ""  # the origin that the credentials were given for
    headers: Annotated[
        Mapping[str, str],
        Setting(
            kinds.HEADERS,
            "header",
            "Send a header to the address's origin, such as 'Authorization=Bearer env:TOKEN'.",
            "Headers",
            "Authorization=Bearer env:TOKEN; …",
            credential=True,
        ),
    ] = field(default_factory=dict)
    oauth: Annotated[
        str,
        Setting(
            kinds.TOKEN_URL,
            "oauth",
            "Get tokens from this OAuth token service, with client credentials.",
            "OAuth URL",
            "a token service, for client credentials",
            credential=True,
        ),
    ] = ""
    client_id: Annotated[
        str,
        Setting(
            TEXT,
            "client-id",
            "Our client id at that token service.",
            "Client id",
            "our id at that token service",
            metavar="ID",
            credential=True,
        ),
    ] = ""
    client_secret: Annotated[
        str,
        Setting(
            kinds.SECRET,
            "client-secret",
            "Our client secret, as env:VAR, file:PATH or exec:COMMAND.",
            "Client secret",
            "env:VAR, file:PATH or exec:COMMAND",
            credential=True,
        ),
    ] = ""
    oauth_scope: Annotated[
        str,
        Setting(
            TEXT,
            "oauth-scope",
            "The scopes to ask for, separated by spaces.",
            "OAuth scope",
            "the scopes to ask for, if any",
            metavar="SCOPE",
            credential=True,
        ),
    ] = ""
    aws_sigv4: Annotated[
        str,
        Setting(
            kinds.AWS_SCOPE,
            "aws-sigv4",
            "Sign requests with this machine's AWS credentials.",
            "AWS SigV4",
            "such as us-east-1:bedrock-agentcore",
            credential=True,
        ),
    ] = ""
    ca: Annotated[
        str,
        Setting(
            FILE,
            "ca",
            "Also trust the certificate authority in this PEM file.",
            "CA file",
            "a private certificate authority, in PEM",
        ),
    ] = ""
    cert: Annotated[
        str,
        Setting(
            FILE,
            "cert",
            "A client certificate, in PEM.",
            "Client cert",
            "a certificate in PEM, for a peer that asks for one",
            credential=True,
        ),
    ] = ""
    key: Annotated[
        str,
        Setting(
            FILE,
            "key",
            "Its private key, unless that is in the same file.",
            "Client key",
            "its private key, unless that is in the same file",
        ),
    ] = ""
    a2a_version: Annotated[
        str,
        Setting(
            kinds.VERSION,
            "a2a-version",
            "The A2A-Version to ask for (default 1.0).",
            "A2A version",
            "the version to ask for, such as 0.3",
            from_anyone=True,
        ),
    ] = "1.0"
    jwks: Annotated[
        str,
        Setting(
            kinds.KEY_SET,
            "jwks",
            "The only keys that may sign this peer's card.",
            "Only keys",
            "a JWKS file or URL; no other key may sign",
        ),
    ] = ""
    require_signature: Annotated[
        bool,
        Setting(
            SWITCH,
            "require-signature/allow-unsigned",
            "Alert unless the card is signed.",
            "Signature",
            "alert unless the card is signed",
            from_anyone=True,
        ),
    ] = False
    ignore: Annotated[
        tuple[str, ...],
        Setting(
            kinds.CARD_PATHS,
            "ignore",
            "Ignore changes at this path; * matches one step.",
            "Ignore",
            "paths whose changes do not count; * is one step",
        ),
    ] = ()
    levels: Annotated[
        Mapping[str, str],
        Setting(
            kinds.LEVELS,
            "level",
            "Give a rule another level for this peer.",
            "Rule levels",
            "such as agent-renamed=cosmetic",
        ),
    ] = field(default_factory=dict)
    needs_complete: Annotated[
        bool,
        Setting(
            SWITCH,
            "needs-complete/needs-incomplete",
            "Mute breaks that hit no declared need.",
            "Needs",
            "all are declared: mute breaks that hit none",
        ),
    ] = False
    call_origin: Annotated[str, Setting(kinds.ORIGIN)] = ""  # the endpoint origin that `call_headers` were given for
    call_headers: Annotated[Mapping[str, str], Setting(kinds.HEADERS)] = field(default_factory=dict)
    # This is public, private or loopback when the address came from a listing and not from the operator.
    within: Annotated[str, Setting(kinds.REACH, from_anyone=True)] = ""
    query_origin: str = ""  # the origin of the address, while there is a `query`
    # The address's secret parameters, as references too.
    query: Annotated[Mapping[str, str], Setting(kinds.REFERENCES)] = field(default_factory=dict)
    imported_from: str = ""  # the file or URL whose import added this peer

    @cached_property
    def access(self) -> Access:
        return Access(
            origin=self.origin,
            headers=tuple(self.headers.items()),
            ca=self.ca,
            cert=self.cert,
            key=self.key,
            a2a_version=self.a2a_version,
            query_origin=self.query_origin,
            query=tuple(self.query.items()),
            oauth=OAuthClient(self.oauth, self.client_id, self.client_secret, self.oauth_scope) if self.oauth else None,
            aws_sigv4=self.aws_sigv4,
            timeout=self.timeout,
            of_a_peer=True,
        )

    def access_at(self, origin: str) -> Access:
        """What goes to an endpoint's origin. Headers that were given for calls to it outrank those of the address."""
        usable = self.access.at(origin)
        for_calls = self.call_headers if self.call_origin == origin else {}
        last_of_each = {name.lower(): (name, value) for name, value in (*usable.headers, *for_calls.items())}
        return replace(usable, origin=origin, headers=tuple(last_of_each.values()))

    def has_credentials(self, origin: str) -> bool:
        return self.access_at(origin).has_credentials(origin)

    @property
    def commands(self) -> list[str]:
        """The command lines that using these settings would run."""
        references = map(split_reference, (*self.headers.values(), *self.call_headers.values(), self.client_secret))
        return [where for _, kind, where in references if kind == COMMAND]

    @property
    def policy(self) -> Policy:
        return Policy(self.levels, self.ignore)

    @property
    def limit(self) -> Reach:
        """How far inward the peer's own address may point."""
        return Reach[self.within.upper()] if self.within else Reach.TYPED

    @property
    def credentials(self) -> Changes:
        """The settings that go only to `origin`."""
        return {row.name: getattr(self, row.name) for row in PEER_SETTINGS if row.credential}

    def differences(self, other: "Settings") -> list[str]:
        """The names of the settings that are not the same in both."""
        return [name for name in _NAMES if getattr(self, name) != getattr(other, name)]

    def dump(self) -> str:
        return json.dumps({name: getattr(self, name) for name in self.differences(UNSET)})


PEER_SETTINGS = rows(Settings)
NEW_PEER_SETTINGS = rows(Settings, without=["needs_complete"])  # a new peer has no needs yet
UNSET = Settings()
_NAMES = [each.name for each in fields(Settings)]


def _check_authorization(settings: Settings) -> None:
    if not settings.oauth and (settings.client_id or settings.client_secret or settings.oauth_scope):
        raise CardwatchError("an OAuth client needs its token service", Give("oauth", "TOKEN_URL"))
    if settings.oauth and not settings.client_id:
        raise CardwatchError("a token service needs to know who asks", Give("client_id", "ID"))
    if settings.oauth and not settings.client_secret:
        raise CardwatchError("a token service needs the client's secret", Give("client_secret", "env:VAR"))
    by_header = "authorization" in map(str.lower, settings.headers)
    if sum(map(bool, (by_header, settings.oauth, settings.aws_sigv4))) > 1:
        raise CardwatchError(
            "only one of an Authorization header, OAuth and AWS SigV4 can be sent; give the others an empty value"
        )


def checked(settings: Settings, origin: str, before: Settings = UNSET) -> Settings:
    """The settings as they are stored: paths absolute, and credentials bound to `origin`.

    A default is not checked. Nor is what was there `before`, so that losing a file does not stop every other edit.
    """
    if settings.key and not settings.cert:
        raise CardwatchError("a private key belongs to a client certificate", Give("cert", purpose="too"))
    if before.oauth and not settings.oauth:
        settings = replace(settings, client_id="", client_secret="", oauth_scope="")
    _check_authorization(settings)
    settings.policy.check()
    changes = {
        row.name: row.kind.check(value)
        for row in PEER_SETTINGS
        if (value := getattr(settings, row.name)) not in (getattr(before, row.name), getattr(UNSET, row.name))
    }
    changes["origin"] = origin if any(settings.credentials.values()) else ""
    return replace(settings, **changes)


@lru_cache(maxsize=16384)  # each peer with a credential has settings of its own
def load_settings(stored: str) -> Settings:
    return Settings(**load_fields(stored))
