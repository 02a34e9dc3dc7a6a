"""Private keys on disk: keys/cards/NAME/THUMBPRINT.json, mode 0600. A file is never changed or deleted once written."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cardwatch.cards.document import JsonObject, value_at
from cardwatch.errors import CardwatchError, Do
from cardwatch.publish.state import KeyRecord
from cardwatch.system.files import read_json, read_text, write_atomically
from cardwatch.trust.key_faults import key_fault

if TYPE_CHECKING:
    from cardwatch.trust.jws import PrivateKey


def read_or_generate(now: float, path: str = "") -> "PrivateKey":
    """The key in this file, which must be one that peers accept, or else a new one."""
    from cardwatch.trust.jws import PrivateKey

    if not path:
        return PrivateKey.generate()
    text = read_text(path)
    try:
        key = PrivateKey.parse(text)
    except CardwatchError as error:
        raise CardwatchError(f"{path}: {error}; with no key file, a new key is made", *error.steps) from None
    if fault := key_fault(key.secret, now):
        raise CardwatchError(f"{path}: the key {fault}; with no key file, a new key is made")
    return key


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, name: str, thumbprint: str) -> Path:
        return self._folder / "cards" / name / f"{thumbprint}.json"

    def _write(self, path: Path, secret: str) -> None:
        try:
            for folder in (path.parent.parent, path.parent):
                folder.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, secret.encode(), mode=0o600)
        except OSError as error:
            raise CardwatchError(f"cannot write the key {path}: {error.strerror}") from None

    def save(self, name: str, key: "PrivateKey", now: float) -> KeyRecord:
        self._write(self._path(name, key.thumbprint), json.dumps(key.secret))
        return KeyRecord(key.thumbprint, key.kid, now)

    def source_secret(self, name: str) -> Path:
        """The file of the secret for which `Published` shows the agent's own card."""
        return self._folder / "cards" / name / "source-secret"

    def source_sha256(self, name: str) -> str:
        """Of that secret, which is made if there is none."""
        if not (path := self.source_secret(name)).exists():
            self._write(path, secrets.token_urlsafe(32))
        return hashlib.sha256(read_text(path).strip().encode()).hexdigest()

    def newest(self, name: str) -> Path | None:
        """The key file last written for a card of this name, even one that was removed since."""
        return max((self._folder / "cards" / name).glob("*.json"), key=lambda path: path.stat().st_mtime, default=None)

    def secret(self, name: str, record: KeyRecord) -> JsonObject | None:
        """The private JWK, if it can be read."""
        with suppress(CardwatchError):
            key: JsonObject = read_json(self._path(name, record.thumbprint))
            return key if value_at(key, "/d") else None
        return None

    def load(self, name: str, records: Sequence[KeyRecord]) -> list["PrivateKey"]:
        """Those that can be read. One is enough to sign with, and a lost file must not hold up a degrade."""
        keys = []
        for record in records:
            from cardwatch.trust.jws import PrivateKey

            with suppress(CardwatchError):
                keys.append(PrivateKey.parse(read_text(self._path(name, record.thumbprint))))
        if records and not keys:
            raise CardwatchError(
                f"cannot read the signing key {self._path(name, records[0].thumbprint)}; restore it, or replace it",
                Do("keys rotate", name, "revoke"),
            )
        return keys
