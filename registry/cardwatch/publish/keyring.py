"""Private keys on disk: keys/cards/NAME/THUMBPRINT.json, mode 0600. A file is never changed or deleted once written."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from cardwatch.errors import CardwatchError
from cardwatch.files import write_atomically
from cardwatch.publish.state import KeyRecord

if TYPE_CHECKING:
    from cardwatch.trust.jws import PrivateKey


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, name: str, thumbprint: str) -> Path:
        return self._folder / "cards" / name / f"{thumbprint}.json"

    def save(self, name: str, key: "PrivateKey", now: float) -> KeyRecord:
        path = self._path(name, key.thumbprint)
        try:
            for folder in (path.parent.parent, path.parent):
                folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, json.dumps(key.secret).encode(), mode=0o600)
        except OSError as error:
            raise CardwatchError(f"cannot write the key {path}: {error.strerror}") from None
        return KeyRecord(key.thumbprint, key.kid, now)

    def load(self, name: str, record: KeyRecord) -> "PrivateKey":
        from cardwatch.trust.jws import PrivateKey

        path = self._path(name, record.thumbprint)
        try:
            return PrivateKey(json.loads(path.read_bytes()))
        except (OSError, ValueError):
            raise CardwatchError(
                f"cannot read the signing key {path}; restore it, or run `cardwatch keys rotate {name} --revoke`"
            ) from None
