"""A symbol and a colour for each state, so that none is told by colour alone."""

import socket
import time
from collections.abc import Sequence

from cardwatch.model import FAILED
from cardwatch.times import DAY, rough_duration
from cardwatch_tui.drawing.lines import BLANK, Line, Span

STATUS_LOOKS = {
    "ok": ("●", "success"),
    "degraded": ("◐", "warning"),
    "overdue": ("◷", "warning"),
    "pending": ("○", "muted"),
    "paused": ("‖", "muted"),
    "unreachable": ("×", "error"),
    "not-a-card": ("≠", "error"),
    "endpoint-down": ("↓", "error"),
    "needs-credentials": ("!", "warning"),
}
LEVEL_LOOKS = {
    "security": ("◆", "accent bold"),
    "breaking": ("▲", "error bold"),
    "review": ("?", "warning"),
    "operational": ("■", "secondary"),
    "minor": ("+", "success"),
    "cosmetic": ("~", "muted"),
}
TRUST_LOOKS = {
    "verified": ("✓", "success"),
    "partial": ("◐", "warning"),
    "unsigned": ("–", "muted"),
    "invalid": ("×", "error bold"),
    "unknown-key": ("?", "warning"),
    "keys-unreachable": ("!", "warning"),
}
_LOOKS = {
    **STATUS_LOOKS,
    **LEVEL_LOOKS,
    **TRUST_LOOKS,
    "live": ("●", "success"),
    "waiting": ("◷", "warning"),
    "unconfirmed": ("○", "muted"),
    "not served": ("×", "error"),
    "unreadable": ("×", "error"),
    "error": ("×", "error"),
    "warning": ("▲", "warning"),
}
_BARS = "▁▂▃▄▅▆"
_SLOW_MILLISECONDS = 1000


def look(state: str) -> Span:
    return _LOOKS.get(state, ("·", "muted"))


def badge(state: str | None, words: str | None = None) -> Line:
    if not state:
        return BLANK
    symbol, role = look(state)
    return [(f"{symbol} {state if words is None else words}", role)]


def age(moment: float | None) -> str:
    return rough_duration(time.time() - moment) if moment else ""


def clock(moment: float) -> str:
    """In local time, and so with its zone: commands and messages give UTC."""
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def short_clock(moment: float) -> str:
    """The time of day for a moment that is near, and else the date."""
    return clock(moment)[11:16] if abs(moment - time.time()) < DAY / 2 else clock(moment)[:10]


def zone() -> str:
    return time.strftime("%Z")


def http_url(listening: str) -> str:
    """How others reach an address that the engine listens on. One for all interfaces reads as this machine's name."""
    host, _, port = listening.rpartition(":")
    return f"http://{socket.gethostname() if host in ('0.0.0.0', '[::]') else host or '127.0.0.1'}:{port}"


def poll_strip(milliseconds: Sequence[int], most: int) -> Line:
    """A bar for each poll on one logarithmic scale, so that rows compare, then the last latency."""
    if not milliseconds:
        return BLANK
    bars = [
        ("×", "error") if each == FAILED else (_BARS[min(len(_BARS), each.bit_length() // 2 or 1) - 1], _pace(each))
        for each in milliseconds[-most:]
    ]
    last = milliseconds[-1]
    latency = "fail" if last == FAILED else f"{last}ms" if last < _SLOW_MILLISECONDS else f"{last / 1000:.1f}s"
    return [("·" * (most - len(bars)), "faint"), *bars, (f" {latency:>5}", "muted")]


def _pace(milliseconds: int) -> str:
    return "warning" if milliseconds >= _SLOW_MILLISECONDS else "calm"
