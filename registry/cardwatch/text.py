"""A peer's text stays text: the one place that makes it safe to show."""

import json
import re
from collections.abc import Iterable

# C0, DEL, C1, bidi and other invisible controls, line separators, lone surrogates and tag characters.
_HIDDEN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufff9-\ufffb"
    "\U000e0000-\U000e007f]"
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~#&!$]")
_LIVE_IN_CHAT = re.compile(r"@|:(?=//)|(?<=www)\.")


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()


def visible(text: str, *, multiline: bool = False) -> str:
    """Spell out every character that could steer a terminal or hide what follows."""
    if text.isprintable():
        return text
    if multiline:
        return "\n".join(_HIDDEN.sub(_escape, line) for line in text.replace("\r\n", "\n").split("\n"))
    return _HIDDEN.sub(_escape, text)


def defused(text: str) -> str:
    """Visible text in which no mention pings and no address becomes a link."""
    return _LIVE_IN_CHAT.sub(lambda match: match[0] + "\u200a", visible(text))


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(lambda match: "\\" + match[0], defused(text))


def markdown_block(text: str, language: str = "") -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{language}\n{visible(text, multiline=True)}\n{fence}"


def shorten(text: str, width: int = 80) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def brief(value: object, width: int = 60) -> str:
    """A JSON value, short enough for a one-line summary."""
    return shorten(json.dumps(value, ensure_ascii=False), width)


def listing(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    shown = ", ".join(shorten(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def nearest(word: str, choices: Iterable[str]) -> str:
    """A 'did you mean' clause to append to an error, or nothing."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""
