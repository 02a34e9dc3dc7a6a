"""The two themes of our own, and remembering which theme the operator chose."""

import contextlib
from pathlib import Path

from textual.theme import Theme

DARK = Theme(
    name="cardwatch-dark",
    primary="#5aa2ff",
    secondary="#35c2cf",
    accent="#e060e8",
    success="#43c06b",
    warning="#eba92b",
    error="#ff4d55",
    foreground="#d9e0ea",
    background="#0e131b",
    surface="#161d29",
    panel="#1e2736",
    variables={"button-color-foreground": "#0e131b"},
)
LIGHT = Theme(
    name="cardwatch-light",
    primary="#1f72f0",
    secondary="#0a9bb0",
    accent="#c12fd6",
    success="#1fa64d",
    warning="#e08a00",
    error="#f0222f",
    foreground="#1f2733",
    background="#fcfcfd",
    surface="#f1f3f7",
    panel="#e3e8f0",
    dark=False,
)


def remembered(home: Path) -> str:
    try:
        return (home / "theme").read_text(errors="replace").strip()
    except OSError:
        return ""


def remember(home: Path, name: str) -> None:
    with contextlib.suppress(OSError):  # the theme still holds until the dashboard closes
        (home / "theme").write_text(name)
