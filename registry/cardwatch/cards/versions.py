"""Version labels, as far as they can be compared."""

import re

Version = tuple[int, int, int]

_VERSION = re.compile(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?(?:[-+.]?[A-Za-z].*|[-+].*|(?:\.\d+)+)?", re.ASCII)
_DATE = re.compile(r"v?20\d\d[-.]?\d\d")


def parse_version(label: str) -> Version | None:
    """None for dates and free-form labels, whose first number promises nothing."""
    match = _VERSION.fullmatch(label.strip())
    if not match or _DATE.match(label.strip()):
        return None
    return int(match[1]), int(match[2] or 0), int(match[3] or 0)


def major_minor(label: str) -> str:
    version = parse_version(label)
    return f"{version[0]}.{version[1]}" if version else ""


def series(version: Version) -> tuple[int, ...]:
    """The part that a break must raise: the major, and under 0.x the minor."""
    return version[:1] if version[0] else version[:2]


def next_series(version: Version) -> str:
    return f"{version[0] + 1}.0.0" if version[0] else f"0.{version[1] + 1}.0"


def satisfies(label: str, constraint: str) -> bool:
    """Whether a version fits '2', '2.1', '2.1.0' or '>=2.1.0'. An empty constraint admits any."""
    bound = constraint.removeprefix(">=").strip()
    version, wanted = parse_version(label), parse_version(bound)
    if version is None or wanted is None:
        return not constraint or label == constraint
    if constraint.startswith(">="):
        return version >= wanted
    places = bound.count(".") + 1
    return version[:places] == wanted[:places]
