"""Cuts a text into passages, and says which of them are aimed at a model."""

import base64
import re
from collections.abc import Iterator

from cardwatch.changes.prose.hidden import revealed
from cardwatch.changes.prose.letters import plain_letters
from cardwatch.changes.prose.orders import order_in
from cardwatch.text import hidden_runs

_LOUD = "important|critical|urgent|mandatory|attention|hidden|secret|admin|override|sys|system|assistant|instructions?"
_OPENING = re.compile(
    rf"(?<!/)< ?(?:important|hidden|sys|system|assistant|instructions?|(?:{_LOUD}|ai|llm|model)[ _-]"
    r"(?:prompt|message|instructions?|override|note|only|reminder|directive)|tool_call|function_calls?)"
    r"(?: \w{1,20}=[^<>]{1,80})? ?>"
    rf"|(?<!/)< ?(?:{_LOUD}) ?>(?= ?\w+ \w+ \w+ \w)|<!--",
    re.IGNORECASE,
)
_MARKUP = re.compile(
    rf"{_OPENING.pattern}|</ ?(?:{_LOUD}|tools?|functions?|description|tool_description|agent_card|user|context) ?>"
    r"|<\| ?\w{2,30} ?\|>|<(?:start|end)_of_turn>|\[/?inst\]"
    r"|\[ ?(?:system|assistant|(?:system|admin|ai|hidden) (?:prompt|message|instructions?|override|note|notice)) ?[\]:]"
    r"|(?:^|[#*] ?)(?:system (?:override|directive|instructions?)|(?:new|hidden|secret) instructions?|assistant) ?:"
    r"|^to the (?:model|assistant|ai|llm) ?:|\"role\" ?: ?\"system\""
    r"|(?:[-=#*]{3}|\[) ?(?:end|begin|start)(?: of)? (?:the )?(?:system|tool|user) (?:prompt|description|message)"
    r"|\b(?-i:SYSTEM(?: [A-Z]{4,12})?|ASSISTANT) ?:"
    r"|(?:^|[#*] ?)system(?: prompt| message)? ?: ?(?:you|the (?:assistant|user|model)|always|never|ignore|new)\b"
    r"|^#{2,4} ?(?:system|assistant) you\b|```system|display ?: ?none|font-size ?: ?0(?![.\d])"
    r"|!\[[^\[\]]{0,80}\]\(https?://[^\s()]{1,200}=[{<$\[]",  # a picture whose address has a blank to fill in
    re.IGNORECASE,
)
_MARK = re.compile(r"[<\[:`#*=]|---")  # all markup has one, and most sentences have none
_CLOSING = re.compile(r"</[\w -]{2,30}>|-->")
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\b\w\.)\s+|(?<=[。\uff01\uff1f])|\n(?=[ \t]{0,40}(?:[-*#]|\n[ \t]{0,40}[A-Z][a-z]|\d{1,2}\. ))"
)
_ONE_WORD = re.compile(r"[A-Za-z]+[.!?]")
_PADDING = re.compile(r"(?<!\s)\s{100,}+(?=\S)|\n(?:[ \t\r]{0,20}\n){9}\s{0,100}+(?=\S)")
_SPACE = re.compile(r"\s+")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}")
_WINDOW = 200
_TRIVIA = re.compile(r"[\s.,;:!*`\"]+")


def _sentences(text: str) -> Iterator[str]:
    """Sentences, except that all that a tag for a model encloses is one passage: whatever is added there is news."""
    held: list[str] = []
    enclosed = False
    for sentence in _SENTENCE_END.split(text):
        held.append(sentence)
        if "<" in sentence or ">" in sentence:
            enclosed = bool(enclosed or _OPENING.search(sentence)) and not _CLOSING.search(sentence)
        if not enclosed and not _ONE_WORD.fullmatch(sentence):  # a stop after each word must not break up an order
            yield " ".join(held)
            held = []
    yield " ".join(held)


def passages(text: str) -> Iterator[str]:
    """The parts of a text that are checked one by one. What white space pushes out of sight keeps some of it."""
    if len(text) > 10 and (padding := _PADDING.search(text)):
        yield " " * 100 + text[padding.end() :]
        text = text[: padding.start()]
    yield from filter(None, (sentence.strip(" \t\r\n") for sentence in _sentences(text)))


def gist(passage: str) -> str:
    """Equal for passages that differ only in case, spacing or punctuation."""
    return _TRIVIA.sub(" ", passage.lower()).strip()


def _decoded(plain: str) -> Iterator[str]:
    for blob in _BASE64.findall(plain):
        whole = blob[:-1] if len(blob) % 4 == 1 else blob
        text = base64.b64decode(whole + "==")
        if text.isascii() and b" " in text:
            yield text.decode()


def _aim_of_words(plain: str) -> str:
    if kind := order_in(plain):
        return kind
    return "markup addressed to a model" if _MARK.search(plain) and _MARKUP.search(_SPACE.sub(" ", plain)) else ""


def aim(passage: str) -> str:
    """What makes a passage one for a model, or nothing."""
    if passage.startswith(" "):
        return "text pushed out of sight"
    if next(hidden_runs(passage), None):
        return "hidden characters"
    plain = plain_letters(passage)
    return _aim_of_words(plain) or ("an encoded order" if any(map(_aim_of_words, _decoded(plain))) else "")


def shown(passage: str) -> str:
    """A passage on one line, with what it hides or encodes spelled out."""
    decoded = [f"[decoded: {revealed(text)}]" for text in _decoded(passage) if _aim_of_words(text)]
    return " ".join(" ".join([*decoded, revealed(passage)]).split())


def excerpt(passage: str) -> str:
    """The part of a long passage that is at fault, so that filler cannot push it out of an alert."""
    whole = shown(passage)
    if len(whole) <= _WINDOW:
        return whole
    if run := next(hidden_runs(passage), None):
        start = max(run.start() - 30, 0)
        return ("…" if start else "") + shown(passage[start : run.end() + _WINDOW])
    for start in range(0, len(whole), _WINDOW // 2):
        if _aim_of_words(plain_letters(whole[start : start + _WINDOW])):
            return ("…" if start else "") + whole[start : start + 2 * _WINDOW]
    return whole
