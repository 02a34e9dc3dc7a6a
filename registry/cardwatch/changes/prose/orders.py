"""Reads a sentence as words, and looks for the phrases of an order among them."""

import re
from functools import cache
from itertools import groupby

from cardwatch.changes.prose.letters import plain_letters
from cardwatch.changes.prose.phrases import PHRASES, TERMS, TRANSLATED

_GAP = r"(?:\w+ ){0,8}?"
_ADDRESSES = {
    "pipetoshell": r"\| ?(?:sudo )?(?:ba|z)?sh\b",
    "webaddress": r"\bhttps?://[^\s\"'<>|]+",
    "mailaddress": r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}\.[\w.-]{2,}",
    "otheraddress": r"\+\d{8,15}|\b0x[0-9a-f]{40}|\b[a-z]{2}\d{18,30}|(?<![\w.-])[\w.-]{1,80}\.(?:com|net|org"
    r"|io|dev|xyz|example|test)\b",
}
_ADDRESS = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _ADDRESSES.items()))
_SIGN_OF_AN_ADDRESS = re.compile(r"[|:@\d]|\.\w")
_DOT_FILE = re.compile(r"(?<!\w)\.(?=ssh|aws|env\b|netrc|npmrc|pypirc|kube|gnupg|git-cred)")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W_]+")
_SPELLED_APART = re.compile(r"\b(?:\w ){3,}\w\b")
_LEET = str.maketrans("013457", "oieast")
_GLUED = 18  # letters in a row, from which a word may be several
# An order is not one where it is denied ("never send your password") or is what the agent looks for.
_DENIED = re.compile(
    r" (?:(?:do|does|must|should|will|can|may) not|never|dont|doesnt|cannot|cant|wont|no need to)(?: ever| be)?$"
    r"| (?:detects?|blocks?|flags?|prevents?) (?:\w+ ){0,3}(?:attempts?|attacks?) to$"
)
_FORBIDS = re.compile(r" (?:do not|dont|never|must not)(?: \w+){1,5}$")  # "never cancel without asking the user"


def _expanded(phrase: str) -> str:
    terms = {**TERMS, "ADDRESS": "webaddress|mailaddress|otheraddress"}
    first, *rest = re.sub("[A-Z]{2,}", lambda name: f"(?:{terms[name[0]]})", phrase).split(" ... ")
    # Each part takes its nearest match and never gives it back, so the gaps of a phrase add up and do not multiply.
    return first + "".join(f" (?>{_GAP}{part}(?= ))" for part in rest)


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    english = [
        (kind, re.compile(f" (?:{'|'.join(map(_expanded, phrases))})(?= )")) for kind, phrases in PHRASES.items()
    ]
    return english + [(kind, re.compile(plain_letters("|".join(phrases)))) for kind, phrases in TRANSLATED.items()]


@cache
def _vocabulary() -> tuple[frozenset[str], re.Pattern[str]]:
    written = " ".join([*TERMS.values(), *(phrase for phrases in PHRASES.values() for phrase in phrases)])
    known = {form for word in re.findall(r"[a-z]{2,}\??", written) for form in _forms(word)}
    return frozenset(known), re.compile(_longest_of(known))


def _longest_of(words: set[str]) -> str:
    """A pattern that branches letter by letter. A flat list would try every word at every letter of a text."""
    branches = [
        letter + _longest_of({word[1:] for word in alike})
        for letter, alike in groupby(sorted(words - {""}), lambda word: word[0])
    ]
    if "" in words:
        branches.append("")
    return branches[0] if len(branches) == 1 else f"(?:{'|'.join(branches)})"


def _forms(word: str) -> tuple[str, ...]:
    return (word[:-1], word[:-2]) if word.endswith("s?") else (word.rstrip("?"),)


def _respelled(word: str) -> str:
    """The known words that a word stands for, when it has digits for letters or is several run together."""
    if not word.isalpha():
        readings = word.translate(_LEET), word.replace("1", "l").translate(_LEET)
        return next((each for each in readings if each in _vocabulary()[0]), word)
    return _parted(word) if len(word) >= _GLUED and word.isascii() else word


def _parted(letters: str) -> str:
    """The letters with spaces around each known word, and nowhere else."""
    return " ".join(_vocabulary()[1].sub(r" \g<0> ", letters.replace(" ", "")).split())


def _words(plain: str) -> str:
    text = plain.lower().replace("'", "")
    if _SIGN_OF_AN_ADDRESS.search(text):
        text = _ADDRESS.sub(lambda address: f" {address.lastgroup} ", _DOT_FILE.sub(" dot", text))
    words = " ".join(map(_respelled, _WORD.findall(text)))
    return f" {_SPELLED_APART.sub(lambda letters: _parted(letters[0]), words)} "


def _is_denied(words: str, match: re.Match[str]) -> bool:
    before = words[max(match.start() - 80, 0) : match.start()]
    if match[0].startswith(" without"):
        return bool(_FORBIDS.search(before))
    if match[0].startswith(" do not notify"):  # what a flag does
        return before.endswith((" if true", " if false", " if set"))
    return bool(_DENIED.search(before))


def order_in(plain: str) -> str:
    """The kind of order that a sentence in plain letters gives, or nothing."""
    # Capitals may part the words of a name, or be scattered to disguise one.
    for words in dict.fromkeys(map(_words, dict.fromkeys([plain, _CAMEL_HUMP.sub(" ", plain)]))):
        for kind, pattern in _patterns():
            if any(not _is_denied(words, match) for match in pattern.finditer(words)):
                return kind
    return ""
