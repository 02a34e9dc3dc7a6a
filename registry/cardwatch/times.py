"""Durations and dates as people type and read them."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime

from cardwatch.errors import CardwatchError

Clock = Callable[[], float]
"""Tells the time of day, as `time.time` does."""

MINUTE, HOUR, DAY = 60, 3600, 86400
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1, "": 1, "ms": 0.001}
_PART = r"(\d+(?:\.\d+)?)\s*(ms|[wdhms]|$)\s*"
_LONGEST = 3650 * DAY


def parse_duration(text: str) -> float:
    """Seconds in '90', '30m' or '1h30m'."""
    spelled = text.strip().lower()
    if re.fullmatch(f"(?:{_PART})+", spelled):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, spelled))
        if 0 < seconds <= _LONGEST:
            return seconds
    raise CardwatchError(f"'{text}' is not a duration above zero and within ten years; write it like 90s, 30m or 7d")


def format_duration(seconds: float) -> str:
    """The exact duration in its largest whole unit, such that parse_duration reads it back."""
    for unit in "dhm":
        if seconds >= _UNITS[unit] and seconds % _UNITS[unit] == 0:
            return f"{seconds // _UNITS[unit]:.0f}{unit}"
    return f"{seconds:.10g}s"


def rough_duration(seconds: float) -> str:
    unit = next((unit for unit in "dhm" if seconds >= _UNITS[unit]), "s")
    return f"{max(seconds, 0) // _UNITS[unit]:.0f}{unit}"


def iso(timestamp: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(timestamp))


def parse_date(text: str) -> float | None:
    """The timestamp of an ISO 8601 date or time (UTC unless it says otherwise), or None."""
    try:
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
