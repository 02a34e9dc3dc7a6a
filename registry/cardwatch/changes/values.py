"""What a value that no reader understood plainly is, going by its own form and the words in the names above it.

Each value is rated alone, never against the one that it replaces, so two quiet steps make a quiet whole.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from cardwatch.cards import spellings
from cardwatch.cards.document import Json, child_path, fingerprint, path_keys
from cardwatch.cards.urls import host_of, is_url, normalise
from cardwatch.cards.versions import parse_version, series


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_MONEY = _set(
    "price pricing cost fee amount pay payee payment payout wallet treasury billing currency settlement account iban"
    " recipient beneficiary dollar euro sat charge usd usdc eur x402 tariff commission royalty invoice paypal"
)
_PAYEES = _set("pay payee recipient beneficiary")
_ACCESS = _set(
    "auth authentication authorization security scope permission role admin allow allowed trusted issuer audience key"
    " secret token credential cert certificate pin fingerprint require required mandatory approval consent sandbox"
    " retention retain training share sharing deny blocked risk execute integrity tls"
)
_RISKS = _set("approve confirmation skip bypass unsafe destructive delete store log sell telemetry visibility hidden")
_POLICIES = _set("policy retention approval consent training sharing mode privacy residency term")
_DIRECTIONS = _set("instruction how step setup register registration onboarding")
_RUNNABLE = _set("command cmd arg exec script install shell header query")
_CALLED = _set("endpoint api rpc webhook callback redirect proxy upload download mcp a2a server host base")
_BOUNDS = _set("max maximum min minimum limit quota timeout threshold port chain ttl budget cap per concurrent sla")
_WEIGHTY = _MONEY | _ACCESS | _RUNNABLE
_PROSE = _set(
    "description desc summary title label tagline slogan motto note comment message greeting about bio reason tip"
    " display emoji color colour author maintainer organization organisation company copyright subtitle headline theme"
)
_PROSE_BLOCKS = _set("example tag keyword category topic note comment quickstart changelog author maintainer contact")
_PEOPLE = _set("author maintainer contact")
_WAYS_TO_REACH = _set("name email mail phone tel telephone fax handle username team person hour city country location")
_TRANSLATIONS = _set("i18 l10 translation localization localisation")  # i18n and l10n are cut after their digits
_CREDITS = _set("provider publisher owner creator developer support")
_FOR_READING = _set("doc documentation readme guide tutorial faq privacy term tos legal license social logo icon")
_FOR_PEOPLE = _FOR_READING | _set(
    "homepage home website site page repo repository github gitlab issue bug audit support help blog roadmap reference"
    " community forum twitter x discord telegram slack youtube linkedin reddit farcaster dashboard image favicon"
    " avatar banner screenshot video demo web portfolio"
)
_JUST_A_LINK = _set("url uri href src link")
_TIMES = _set(
    "at time timestamp ts date updated update created generated modified seen since started now heartbeat reset expire"
    " last"
)
_PROMISED_DATES = _set(
    "version protocol sunset eol life removal deprecated deprecation retire retirement shutdown spec maintenance"
)
_DEADLINES = _set("until deadline")
_ENDS = _DEADLINES | _set("end expire expiry expiration")  # with a time of day, the others are mostly a cache's
_COUNTS = _set(
    "count counter total n num uptime served completed processed remaining used load queue pending active current"
    " avg average score rating latency sequence seq poll block tick serial height age last rank balance error"
    " cpu p50 p90 p95 p99"
)
_TALLIES = _set("count remaining used served today success")
_UNITS = _set(
    "day hour minute second sec ms week month year byte bit retry attempt decimal credit cent confirmation bp id"
    " dimension level round turn step"
)
_FIGURES = _set("stat statistic metric telemetry usage health reputation performance live recent counter latency queue")
_DIGESTS = _set("hash digest sha sha1 sha256 sha512 md5 etag checksum commit build revision rev nonce cid signature")
_BUILDS = _set("git commit build deploy deployment instance pod replica")
_MADE_WITH = _set("generator framework runtime powered")
_PASSING = _set("instance request trace boot deployment run pod replica process build")
_VERSIONED = _set("version protocol package sdk release")
_WIRE = _set("protocol api schema spec")
_FEATURES = _set("capability feature support supported mode integration")
_LISTS_ON_OFFER = _set(
    "tool skill operation method verb action protocol version language locale format type interface transport framework"
    " platform"
)
_OFFERS = _FEATURES | _LISTS_ON_OFFER - {"type", "platform"}
# Ways to talk to an agent, which a caller may take or leave. Any other feature may be a power or a condition.
_WAYS_TO_TALK = _set(
    "stream streaming sse websocket webhook push notification poll polling batch batching bulk async sync multi turn"
    " conversation chat session task background long running progress cancel cancellation resume resubscribe pagination"
    " text file image audio video voice vision multimodal multilingual markdown json xml structured input output"
    " attachment artifact form app ui tool resource prompt completion discovery search cache caching compression gzip"
    " http rest grpc jsonrpc graphql mcp a2a a2 alway load"
)
_ORDERED = _set("arg argv command order priority preferred preference fallback pipeline server accept")
_ARGUMENTS = _set("parameter argument input property field")
_ITEM_NAMES = ("id", "name", "uri", "url", "path", "key", "type")
_NAMING = _set("id name type transport")
_TASKS_UNSTATED = ("/execution/taskSupport", "forbidden")  # MCP's default, which its later SDKs write out

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.]+ ?(Z|UTC|[+-][\d:]+)?)?|\w{3}, \d\d \w{3} \d{4} [\d:]+ GMT")
_LOOSE_MOMENT = re.compile(r"1\d{9}(\d{3}|\.\d+)?|\d{8}T\d{6}Z?|\d\d?:\d\d[\d:.]*Z?|[\w ,:/.]{5,30}\b20\d\d\b[\w :]*")
_FIGURE = re.compile(r"[-+]?\d[\d,]*(\.\d+)?(\s?(%|[a-zA-Z]{1,7})(\s?\d+\s?[a-z]{1,7})*)?")
_DURATION = re.compile(r"P[\dYMWDTHS.]+|(\d+ days?, )?\d+:\d\d:[\d.]+")
_PLAIN_ACCOUNT = re.compile(r"0x[0-9a-fA-F]{40}|did:\S+")
_ACCOUNT = re.compile(
    rf"{_PLAIN_ACCOUNT.pattern}|(?<![\w-])(?:"
    r"(?=[a-zA-Z]{0,43}\d)(?=[a-z\d]{0,43}[A-Z])[1-9A-HJ-NP-Za-km-z]{26,44}"  # base 58, as of Bitcoin and Solana
    r"|[a-z]{2,10}1[02-9ac-hj-np-z]{38,110}|G[A-Z2-7]{55}|[A-Z]{2}\d\d[A-Z\d]{11,30}"  # bech32, Stellar, IBAN
    r"|[\w-]{1,63}\.(?:eth|sol))(?![\w-])"
)
_HOST = re.compile(r"(?<![\w.-])(?:[a-z0-9-]{1,63}\.){1,9}[a-z]{2,24}(?![\w-])")
_LINKED_HOST = re.compile(r"(?<=://)[\w.-]*\w")
_ADDRESS = re.compile(rf"//\S|{_HOST.pattern}:\d|{_ACCOUNT.pattern}")
_AMOUNT = re.compile(r"[$€£] ?\d[\d,.]{0,20}(?<![,.])|\d[\d,.]{0,20} ?(?:USD[CT]?|EUR)\b")
_TOKEN = re.compile(r"(?=.*\d|.{8})[\w:+/=\".-]+")
_COMMAND = re.compile(r"(\w+=\S*|npx|uvx|npm|pipx?|curl|wget|docker|python3?|node|bash|sh) ")
_LINK = re.compile(r"(https?://|ipfs://|mailto:|data:image/|/)\S*")
_LABELLED_VERSION = re.compile(r"(.*[@/ ])?(v?\d[\w.+-]*)")


class Fact(NamedTuple):
    """One value that counts."""

    path: str  # without list positions
    item: str  # which item of the lists on the way it belongs to
    value: str  # as JSON


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "tos")) else word


class _Names(NamedTuple):
    own: frozenset[str]  # the words of the last name
    parent: frozenset[str]
    all: frozenset[str]
    last: str  # the last word, as written
    head: str  # the last word that says what a link leads to


@lru_cache(maxsize=4096)
def _names(path: str) -> _Names:
    written = [_WORD.findall(key) or ["comment" if key.startswith(("//", "#")) else key] for key in path_keys(path)]
    words = [frozenset(_singular(word.lower()) for word in each) for each in [[], [], *written]]
    in_order = ["", *(word.lower() for each in written for word in each)]
    head = next(word for word in map(_singular, reversed(in_order)) if word not in _JUST_A_LINK)
    return _Names(words[-1], words[-2], frozenset().union(*words), in_order[-1], head)


def _is_count(names: _Names, listed: bool) -> bool:
    if names.own & _VERSIONED:
        return False
    if (names.all - names.own) & _FIGURES:
        priced = names.own & {"price", "fee"} or (names.parent == {"usage"} and names.own <= _MONEY | {"rate"})
        return not (priced or names.own & (_PAYEES | _BOUNDS - {"per"}))
    if names.own & _TALLIES and not names.own & (_BOUNDS | _ACCESS - {"token"}):
        return not names.all & {"price", "pricing"}
    if listed or names.all & (_WEIGHTY | _BOUNDS):
        return False
    things = _singular(names.last) != names.last and _singular(names.last) not in _UNITS
    return things or bool(names.own & (_COUNTS | _FIGURES))


def _is_digest(names: _Names, text: str) -> bool:
    """Or another token that names one build, run or request."""
    named = names.last in _DIGESTS or names.last == "pid"
    numbered = names.last in ("id", "number") and names.own & (_PASSING | _DIGESTS)
    built = (names.own | names.parent) & _BUILDS and names.own <= _BUILDS | {"name", "ref", "short", "branch", "tag"}
    return bool(named or numbered or built) and not names.all & _WEIGHTY and _TOKEN.fullmatch(text) is not None


def _last_day(names: _Names, text: str) -> str:
    """Of an offer, if the value names one."""
    day = _DAY.match(text)
    return day[0] if day and names.own & (_ENDS if day[0] == text else _DEADLINES) else ""


def _is_live(names: _Names, value: Json, listed: bool) -> bool:
    text = str(value)
    if isinstance(value, bool) or is_url(value) or _PLAIN_ACCOUNT.fullmatch(text):
        return False
    if _MOMENT.fullmatch(text) or (names.own & _TIMES and _LOOSE_MOMENT.fullmatch(text)):
        return not (names.own & _PROMISED_DATES or _last_day(names, text))
    if _is_digest(names, text) or (names.last in ("status", "state", "health") and text in spellings.IN_SERVICE):
        return True
    if not (_FIGURE.fullmatch(text) or _DURATION.fullmatch(text)):
        return False
    return _is_count(names, listed) or bool(names.own & _TIMES and not names.own & (_WEIGHTY | _BOUNDS))


def _is_link_for_people(names: _Names) -> bool:
    """By what it leads to: `apiDocs` is one, and `docsEndpoint` and `links.checkout` are not."""
    if names.head in _FOR_READING | {"audit", "reference"} or {"source"} <= names.own <= {"source", "code", "url"}:
        return True
    named = names.head in _FOR_PEOPLE | _PROSE_BLOCKS | _CREDITS and "provider" not in names.own
    among = (names.own | names.parent) & _FOR_READING
    return bool(named or among) and (names.head == "page" or not names.own & (_WEIGHTY | _CALLED))


def _is_prose(names: _Names, text: str) -> bool:
    last = _singular(names.last)
    if last in ("description", "title", "summary", "note", "comment") or (last in _PROSE and " " in text):
        return True
    if names.all & _WEIGHTY or names.own & _CALLED or _ADDRESS.match(text) or is_url(text):
        return False
    if names.all & _TRANSLATIONS or "description" in names.own or names.own in ({"use", "case"}, {"short", "name"}):
        return True
    credited = names.parent and names.parent <= _CREDITS and names.own <= {"name", "email", "service", "contact"}
    contact = last == "email" and names.own <= {"email", "contact", "support"}
    return bool(last in _PROSE | _PROSE_BLOCKS or credited or contact) or _is_in_prose_block(names)


def _is_in_prose_block(names: _Names) -> bool:
    """Among a person's details, a way to reach them is prose. Any other may be where money goes."""
    if names.parent & _PEOPLE:
        return bool(names.own & (_WAYS_TO_REACH | _FOR_PEOPLE | _CREDITS))
    return bool(names.parent & _PROSE_BLOCKS)


def _is_for_people(names: _Names, value: Json) -> bool:
    if names.all & {"example", "icon"} or names.own in ({"bearer", "format"}, {"display", "name"}):
        return True
    if not isinstance(value, str):
        return False
    return _is_prose(names, value) or (_LINK.fullmatch(value) is not None and _is_link_for_people(names))


def _is_sentence(names: _Names, text: str) -> bool:
    """One that states a policy or a payee, or that is a command, counts word for word."""
    literal = names.own & (_RUNNABLE | _PAYEES) or _singular(names.last) in _POLICIES or _COMMAND.match(text)
    return len(text.split()) > 3 and not literal


def _terms(names: _Names, text: str) -> list[str]:
    """What counts of a sentence: the amounts, accounts and hosts, and more where it is about money or access."""
    words = text.split() if names.all & _MONEY or names.own & _ACCESS else []
    terms = [word.rstrip(".,;:!?)") for word in words if re.search(r"[\d/]", word) and word != "/"]
    hosts = [] if names.own & _PROSE else _LINKED_HOST.findall(text)
    if names.all & (_MONEY | _ACCESS | _DIRECTIONS):
        hosts = _HOST.findall(text)
    return (terms or _payments(names, text)) + sorted(set(hosts))


def _payments(names: _Names, text: str) -> list[str]:
    return _ACCOUNT.findall(text) + ([] if names.all & _FIGURES else _AMOUNT.findall(text))


def _terms_of_prose(names: _Names, text: str) -> list[str]:
    if _LINK.fullmatch(text) or is_url(text):
        return []
    if names.parent & _MONEY:
        return _payments(names, text)
    return [] if "example" in names.all or "description" in names.own else _ACCOUNT.findall(text)


def _gist(path: str, value: Json, listed: bool) -> str | None:
    """What counts of a scalar, as JSON, or None if nothing does."""
    names = _names(path)
    spaced = isinstance(value, str) and " " in value.strip()
    if names.parent & _ARGUMENTS and "example" not in names.all and not names.own & {"description", "title"}:
        return '"described"' if spaced else fingerprint(value)  # the name is that of an argument
    if value is None or value == "" or _is_live(names, value, listed) or (path, value) == _TASKS_UNSTATED:
        return None
    return _plain_gist(names, value)


def _plain_gist(names: _Names, value: Json) -> str | None:
    if _is_for_people(names, value):
        terms = _terms_of_prose(names, str(value))
    elif isinstance(value, str) and _is_sentence(names, value):
        terms = _terms(names, value)
    elif isinstance(value, float) and value.is_integer():
        return fingerprint(int(value))
    else:
        return fingerprint(normalise(value) if is_url(value) else value)
    return fingerprint(" ".join(terms)) if terms else None


def _item_facts(items: list[Json], path: str) -> Iterator[Fact]:
    """An object is known by its name, or else by all that it holds, so values cannot trade places unseen."""
    ordered, seen = bool(_names(path).own & _ORDERED), set()
    for index, each in enumerate(items):
        inner = list(facts(each, path, listed=True))
        label = str(index) if ordered else ""
        if isinstance(each, (dict, list)) and not ordered:
            named = {fact.path: fact.value for fact in inner if not fact.item}
            label = next((named[at] for name in _ITEM_NAMES if (at := f"{path}/{name}") in named), "")
            if not label or label in seen:
                label = checksum(inner)
            seen.add(label)
        yield from (Fact(fact.path, f"[{label}]{fact.item}", fact.value) for fact in inner)


def facts(value: Json, path: str, *, listed: bool = False) -> Iterator[Fact]:
    """Every scalar in the value but prose, links for people and live values."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield from facts(member, child_path(path, key))
        if not value and _names(path).parent & (_ARGUMENTS | _OFFERS | _ACCESS):
            yield Fact(path, "", "{}")  # the name alone says that there is such a thing
    elif isinstance(value, list):
        yield from _item_facts(value, path)
    elif (gist := _gist(path, value, listed)) is not None:
        yield Fact(path, "", gist)


def checksum(found: list[Fact]) -> str:
    return f"{crc32(fingerprint(sorted(found)).encode()):08x}"


def _names_a_version(names: _Names) -> bool:
    return bool((names.own | names.parent) & _VERSIONED or names.own & _MADE_WITH) and not names.own & (
        _WEIGHTY | _BOUNDS
    )


def place_named(fact: Fact) -> str:
    """The host or account that a fact is, or nothing."""
    text = fact.value.strip('"')
    return host_of(text) if is_url(text) else text.lower() if _ACCOUNT.fullmatch(text) else ""


def _is_way_to_talk(feature: str) -> bool:
    """`feature` is a name, perhaps after a vendor's prefix."""
    words = _names(child_path("", feature.rpartition("/")[2])).own - _FEATURES - {"enabled"}
    return bool(words) and words <= _WAYS_TO_TALK


def _is_further_feature(fact: Fact, names: _Names) -> bool:
    """A name that joins a list, or a flag."""
    if not fact.item:
        is_flag = fact.value in ("true", "false", "{}") and bool(names.all & _FEATURES)
        return is_flag and _is_way_to_talk(_flag_name(fact.path))
    if not (names.all & _OFFERS and (fact.item.endswith("[]") or names.last in _NAMING)):
        return False
    lists = names.own if fact.item.endswith("[]") else names.parent
    return bool(lists & _LISTS_ON_OFFER) or _is_way_to_talk(fact.value.strip('"'))


def _flag_name(path: str) -> str:
    keys = path_keys(path)
    return keys[-2] if len(keys) > 1 and keys[-1] in ("enabled", "supported") else keys[-1]


def only_offers_more(fact: Fact) -> bool:
    """Whether a fact that is new takes nothing from a caller: a further feature or name in a list, or a label."""
    names, text = _names(fact.path), fact.value.strip('"')
    if names.all & (_WEIGHTY | _BOUNDS | _ARGUMENTS) or names.own & _RISKS or _ADDRESS.search(text):
        return False
    if fact.path.startswith("/_meta/") and not names.all & (_PROMISED_DATES - _VERSIONED | _POLICIES):
        # MCP keeps this member for what a client may pass over, such as one vendor's hint.
        return fact.value != "true" or _is_way_to_talk(_flag_name(fact.path))
    if fact.path in ("/id", "/agentId", "/agent_id") or names.last in ("version", "protocol", "license"):
        return True
    if names.own & _MADE_WITH and not fact.item:
        return True
    if _names_a_version(names) and parse_version(text):
        return True
    return _is_further_feature(fact, names)


def only_moves_on(old: Fact, new: Fact) -> bool:
    """Whether a feature was turned on, an end was put off, or a version rose: a protocol's within its series."""
    if (old.value, new.value) == ("false", "true"):
        return not new.item and only_offers_more(new)
    names = _names(new.path)
    ended, ends = (_last_day(names, fact.value.strip('"')) for fact in (old, new))
    if ended and ends:
        return ended <= ends and not names.own & _PROMISED_DATES
    was, now = (_LABELLED_VERSION.fullmatch(fact.value.strip('"')) for fact in (old, new))
    if not (was and now and was[1] == now[1] and _names_a_version(names)):
        return False
    before, after = parse_version(was[2]), parse_version(now[2])
    if not (before and after) or old.item.endswith("[]"):  # in a list, the old version has left
        return False
    return before <= after and (series(before) == series(after) or not names.all & _WIRE)
