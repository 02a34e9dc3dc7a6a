"""Connections, transactions, and SQLite's errors in the operator's terms."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cardwatch.errors import Refused, StoreError

FORMAT_VERSION = 1
APPLICATION_ID = 0x43575443
_BUSY_SECONDS = 30
_ADVICE = {
    "SQLITE_FULL": "the disk is full; free some space",
    "SQLITE_IOERR": "the disk cannot be read or written; check its free space and health",
    "SQLITE_READONLY": "it is read-only; check the permissions of the home",
    "SQLITE_CANTOPEN": "it cannot be opened; check the permissions of the home",
    "SQLITE_CORRUPT": "it is damaged; restore a backup",
    "SQLITE_NOTADB": "it is damaged, or is not a database; restore a backup",
    "SQLITE_BUSY": f"another process has held it for {_BUSY_SECONDS} s; stop that process",
}


class _Session(threading.local):
    connection: sqlite3.Connection | None = None
    after_commit: list[Callable[[], None]]


class Database:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._session = _Session()

    def _explain(self, error: sqlite3.Error) -> StoreError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        return StoreError(f"cannot use the registry {self.path}: {_ADVICE.get(code, error)}")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
        try:
            if self._format_of(connection) < FORMAT_VERSION:
                self._migrate(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA journal_size_limit = 16777216")
        except BaseException:
            connection.close()
            raise
        self._session.connection = connection
        return connection

    def _format_of(self, connection: sqlite3.Connection) -> int:
        version, application, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        ).fetchone()
        if version > FORMAT_VERSION:
            raise StoreError(f"{self.path} was written by a newer cardwatch and is left untouched; upgrade cardwatch")
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database; set CARDWATCH_HOME to another folder")
        return int(version)

    def _migrate(self, connection: sqlite3.Connection) -> None:
        from cardwatch.store.migrations import migrate

        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:  # changing the journal mode ignores the busy timeout
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)
        connection.execute("BEGIN IMMEDIATE")
        if self._format_of(connection) < FORMAT_VERSION:
            migrate(connection)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        connection.execute("COMMIT")

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return (self._session.connection or self._connect()).execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explain(error) from None
        except (UnicodeEncodeError, OverflowError):
            raise StoreError("that value cannot be stored: it is not valid text, or is too large a number") from None

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, *parameters: object) -> list[Any]:
        with self.transaction():
            return self.rows(sql, *parameters)

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            assert self._session.connection
            try:
                self._session.connection.executemany(sql, rows)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def insert(self, table: str, values: Mapping[str, object]) -> int:
        marks = ", ".join("?" * len(values))
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks}) RETURNING rowid"
        return int(self.write(sql, *values.values())[0][0])

    def update(self, table: str, key: str, id_: int, values: Mapping[str, object]) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.write(f"UPDATE {table} SET {assignments} WHERE {key} = ?", *values.values(), id_)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside still holds at the commit. It nests."""
        if self._session.connection and self._session.connection.in_transaction:
            yield
            return
        self.ensure_writable()
        self.rows("BEGIN IMMEDIATE")
        committed: list[Callable[[], None]] = []
        self._session.after_commit = committed
        try:
            yield
            self.rows("COMMIT")
        except BaseException:
            assert self._session.connection
            self._session.connection.rollback()
            raise
        for action in committed:
            action()

    def ensure_writable(self) -> None:
        if self._read_only:
            raise Refused("cardwatch was started with --read-only")

    def after_commit(self, action: Callable[[], None]) -> None:
        self._session.after_commit.append(action)

    def setting(self, key: str) -> Any:
        return json.loads(self.value("SELECT value FROM meta WHERE key = ?", key) or "null")

    def set_setting(self, key: str, value: object) -> None:
        self.write("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, json.dumps(value))

    def advance(self, counter: str) -> int:
        sql = "INSERT INTO meta VALUES (?, '1') ON CONFLICT DO UPDATE SET value = value + 1 RETURNING value"
        return int(self.write(sql, counter)[0][0])

    def back_up(self, destination: Path) -> None:
        """A consistent copy, which appears whole or not at all."""
        self.rows("SELECT 1")
        assert self._session.connection
        if destination.resolve() == self.path.resolve():
            raise StoreError(f"{destination} is the registry itself; back it up to another file")
        partial = destination.with_name(f".{destination.name}.{os.getpid()}")
        try:
            partial.touch(0o600)
            with closing(sqlite3.connect(partial)) as copy:
                self._session.connection.backup(copy)
            partial.replace(destination)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot write the backup {destination}: {getattr(error, 'strerror', error)}") from None
        finally:
            if partial.exists():
                partial.unlink()

    def close(self) -> None:
        """Close this thread's connection."""
        if self._session.connection:
            self._session.connection.close()
            self._session.connection = None


def load_fields(stored: str) -> dict[str, Any]:
    """A JSON object as the fields of a frozen dataclass, whose lists are tuples."""
    return {name: tuple(value) if isinstance(value, list) else value for name, value in json.loads(stored).items()}


class Table:
    def __init__(self, database: Database) -> None:
        self._db = database
