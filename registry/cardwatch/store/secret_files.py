"""The files under keys/ that hold the secrets of peers' addresses."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from cardwatch.errors import StoreError
from cardwatch.net.query_secrets import Literal, given
from cardwatch.store import Store
from cardwatch.store.settings import Settings
from cardwatch.system.files import write_atomically

_PREFIX = "query-"


def keep_secrets(keys: Path, secrets: Mapping[str, str | Literal]) -> dict[str, str]:
    """References to all of them, once each that was written out has a file that only its owner can read."""
    return {name: _write(keys, each) if isinstance(each, Literal) else each for name, each in given(secrets)}


def _write(keys: Path, secret: Literal) -> str:
    path = keys / f"{_PREFIX}{uuid.uuid4().hex}"
    try:
        keys.mkdir(mode=0o700, exist_ok=True)
        write_atomically(path, secret.pair.encode(), mode=0o600)
    except OSError as error:
        raise StoreError(f"cannot keep a secret in {keys}: {error.strerror}; check the folder and the disk") from None
    return f"file:{path}"


def our_files(keys: Path, references: Iterable[str]) -> set[Path]:
    """Those of the references that `keep_secrets` made. The operator's own files are never ours to delete."""
    paths = (Path(each.removeprefix("file:")) for each in references if each.startswith("file:"))
    ours = (path for path in paths if path.name.startswith(_PREFIX) and path.parent.resolve() == keys.resolve())
    return {keys / path.name for path in ours}


def _here(keys: Path, reference: str) -> str:
    path = keys / Path(reference).name
    is_ours = reference.startswith("file:") and path.name.startswith(_PREFIX) and path.is_file()
    return f"file:{path}" if is_ours and not our_files(keys, [reference]) else reference


def follow_home(store: Store, keys: Path) -> None:
    """References name their files in full, so those of a home that was moved or restored elsewhere are out of date."""
    for id_ in [agent.id for agent in store.agents.with_setting(f"/{_PREFIX}") if _moved(keys, agent.settings)]:
        with store.transaction():
            if (agent := store.agents.by_id(id_)) and (settings := _moved(keys, agent.settings)):
                store.agents.update(id_, settings=settings.dump())
                store.events.take_edit(id_)  # no person edited it


def _moved(keys: Path, settings: Settings) -> Settings | None:
    query = {name: _here(keys, reference) for name, reference in settings.query.items()}
    return None if query == settings.query else replace(settings, query=query)
