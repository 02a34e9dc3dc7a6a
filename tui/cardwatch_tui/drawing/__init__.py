"""Cards, alerts and diffs as lines of styled text. Nothing here knows a widget or reads the registry."""

# ruff: noqa: F401
# mypy: implicit-reexport
from typing import TYPE_CHECKING

from cardwatch.lazy import on_first_use

if TYPE_CHECKING:  # these load on first use, after the first frame
    from cardwatch_tui.drawing.changes import change_lines, with_diff
    from cardwatch_tui.drawing.diff import snapshot_rows
    from cardwatch_tui.drawing.owned import draft_lines, publication_lines, state_lines
else:
    __getattr__ = on_first_use(__name__)
