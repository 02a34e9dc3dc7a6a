"""The tables of settings, from which a front end makes its options and forms."""

from typing import TYPE_CHECKING

from cardwatch.lazy import on_first_use

if TYPE_CHECKING:
    from cardwatch.changes.policy import parse_level
    from cardwatch.net.access import Access, parse_header
    from cardwatch.settings.config import Config, load_config, split_host_port
    from cardwatch.settings.fields import Changes, Setting, rows, words
    from cardwatch.store.setting_kinds import HEADERS, parse_headers
    from cardwatch.store.settings import NEW_PEER_SETTINGS, PEER_SETTINGS, Settings
else:
    __getattr__ = on_first_use(__name__)
