"""Reading and writing JSON, cards and files."""

from typing import TYPE_CHECKING

from cardwatch.lazy import on_first_use

if TYPE_CHECKING:
    from cardwatch.cards.document import (
        MAX_BYTES,
        MAX_DEPTH,
        Json,
        JsonObject,
        fingerprint,
        parse_json,
        value_at,
        write_json,
    )
    from cardwatch.cards.reader import read_card
    from cardwatch.cards.urls import is_url
    from cardwatch.cards.versions import parse_version
    from cardwatch.changes.prose.hidden import revealed
    from cardwatch.system.files import absolute, read_file, read_json, read_text, write_atomically
    from cardwatch.system.open_files import raise_file_limit
    from cardwatch.trust.signatures import read_signatures
else:
    __getattr__ = on_first_use(__name__)
