"""Text that should not be on a public card. A finding never repeats the text."""

import re
from collections.abc import Iterator

from cardwatch.cards.document import JsonObject, fingerprint, leaves
from cardwatch.cards.members import fold
from cardwatch.cards.model import Finding

_TOKENS = {
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY",
    "an AWS access key": r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{30}|github_pat_\w{30})",
    "a Slack token": r"\bxox[abprs]-[A-Za-z0-9-]{12}|hooks\.slack\.com/services/T\w+/B\w+/\w{12}",
    "a Google API key": r"\bAIza[\w-]{35}",
    "an API key": r"\b(?:sk-|[sr]k_live_)(?=[\w-]{0,200}\d)[\w-]{20}",
    "a signed token": r"\beyJ[\w-]{10,2000}\.eyJ[\w-]{10,4000}\.[\w-]{16}",
    "a bearer token": r"\bBearer (?=[\w.~+/-]{0,200}\d)[\w.~+/-]{24}",
    "a password in a URL": r"://[^/\s:@\"]{1,100}:[^/\s@\"<{$]{3,100}@",
    "a credential in a URL": r"[?&](?:api_?key|access_token|token|secret|password)=(?=[\w-]{0,200}\d)[\w-]{16}",
}
_TOKEN = re.compile("|".join(f"(?P<t{index}>{pattern})" for index, pattern in enumerate(_TOKENS.values())))
_HINTS = (
    "-----begin",
    "akia",
    "asia",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat",
    "xox",
    "hooks.",
    "aiza",
    "sk-",
    "k_live",
    ".eyj",
    "bearer ",
    "@",
    "key",
    "token",
    "secret",
    "password",
    "you are",
    "system prompt",
)
_SECRET_NAMES = ("password", "secret", "apikey", "privatekey", "accesstoken", "authtoken", "token")
_NOT_A_VALUE = re.compile(r"[\s<>{}*$]|://|\.\.\.|xxx|your|example|required|optional", re.IGNORECASE)
_PROMPT = re.compile(r"^\s*You are (?:an?|the) \w|\bsystem prompt:", re.IGNORECASE)


def _named_secret(path: str, value: str) -> bool:
    mixed = len(value) >= 8 and any(map(str.isdigit, value)) and not value.startswith("0x")
    return mixed and fold(path.rpartition("/")[2]).endswith(_SECRET_NAMES) and not _NOT_A_VALUE.search(value)


def leak_findings(document: JsonObject) -> Iterator[Finding]:
    everything = fingerprint(document).lower()
    if not any(hint in everything for hint in _HINTS):
        return
    for path, value in leaves(document):
        if not isinstance(value, str) or len(value) < 8 or path.startswith("/signatures"):
            continue
        match = _TOKEN.search(value)
        if match and "xxxx" not in match[0].lower():
            kind = list(_TOKENS)[int((match.lastgroup or "t0")[1:])]
            yield Finding("secret", "error", path, f"this looks like {kind}; a card is public")
        elif _named_secret(path, value):
            yield Finding("secret", "error", path, "this looks like a credential; a card is public")
        elif _PROMPT.search(value):
            yield Finding("instructions", "warning", path, "this reads like the agent's own instructions")
