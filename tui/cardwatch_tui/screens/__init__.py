"""The main screen with its views, and the dialogs that open over it. What the first frame does not need loads later."""

# ruff: noqa: F401
# mypy: implicit-reexport
from typing import TYPE_CHECKING

from cardwatch.lazy import on_first_use

if TYPE_CHECKING:
    from cardwatch_tui.screens.alerts import AlertsView
    from cardwatch_tui.screens.call import try_skill
    from cardwatch_tui.screens.channels import Channels
    from cardwatch_tui.screens.dialog import Question, confirm
    from cardwatch_tui.screens.help import Help
    from cardwatch_tui.screens.need_form import declare_need
    from cardwatch_tui.screens.needs import NeedsView
    from cardwatch_tui.screens.owned import OwnedView
    from cardwatch_tui.screens.owned_forms import own_form, tell_notes
    from cardwatch_tui.screens.peer_forms import add_form, edit_form, export_form, import_form, labels_form
    from cardwatch_tui.screens.report import Report
    from cardwatch_tui.screens.skills import SkillsView
    from cardwatch_tui.screens.timeline import TimelineView
else:
    __getattr__ = on_first_use(__name__)
