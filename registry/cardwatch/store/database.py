"""Connections, transactions, and SQLite's errors in the operator's terms."""

import json
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from cardwatch.errors import Refused, StoreError
from cardwatch.store.turns import Turns
from cardwatch.system.files import absolute

FORMAT_VERSION = 2
APPLICATION_ID = 0x43575443
_APPLICATION_ID_AT = 68  # in the file's header
OLDEST_SQLITE = (3, 35)
_BUSY_SECONDS = 30
_BUSY_STEP = 0.01  # SQLite's own wait backs off and hears no signal, so it is kept short and repeated
_MILLISECONDS_TO_ERASE = 2000  # of waiting for other processes
_ROWS_IN_A_STEP = 250
_ROWS_IN_A_STATEMENT = 32  # each count is another prepared statement
_ABOUT_THE_VALUES = ("SQLITE_CONSTRAINT", "SQLITE_TOOBIG", "SQLITE_MISMATCH", "SQLITE_RANGE", "SQLITE_ERROR", "")
_UNWRITABLE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
_ADVICE = {
    "SQLITE_FULL": "the disk is full; free some space",
    "SQLITE_IOERR": "the disk cannot be read or written; check its free space and health",
    "SQLITE_READONLY": "it is read-only; check the permissions of the home",
    "SQLITE_CANTOPEN": "it cannot be opened; check the permissions of the home",
    "SQLITE_CORRUPT": "it is damaged; restore a backup",
    "SQLITE_NOTADB": "it is damaged, or is not a database; restore a backup",
    "SQLITE_BUSY": f"another process has held it for {_BUSY_SECONDS} s; stop that process",
}


class RejectedWrite(StoreError):
    """One statement or value was refused. The registry itself works."""


class _Session(threading.local):
    connection: sqlite3.Connection | None = None
    writing = background = False
    after_commit: list[Callable[[], None]]


def _code(error: Exception) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _erase_leftovers(connection: sqlite3.Connection) -> None:
    """Free pages and the log still hold the secrets that an upgrade moved. If this fails, the upgrade stands."""
    connection.execute(f"PRAGMA busy_timeout = {_MILLISECONDS_TO_ERASE}")
    for statement in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
        with suppress(sqlite3.Error):
            connection.execute(statement).fetchall()
    connection.execute(f"PRAGMA busy_timeout = {round(_BUSY_STEP * 1000)}")


class Database:
    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise StoreError(
                f"cardwatch needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or newer, and this Python has "
                f"{sqlite3.sqlite_version}; install it with a Python that has a newer SQLite"
            )
        self.path = path
        self.turns = Turns(path.with_name("writers.lock"))
        self._read_only = read_only
        self._session = _Session()

    def _explain(self, error: Exception) -> StoreError:
        kind = RejectedWrite if _code(error) in _ABOUT_THE_VALUES else StoreError
        return kind(f"cannot use the registry {self.path}: {_ADVICE.get(_code(error), error)}")

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_STEP, isolation_level=None)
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
        if tables and application != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database; set CARDWATCH_HOME to another folder")
        self._ensure_not_newer(version)
        return int(version)

    def _ensure_not_newer(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise StoreError(f"{self.path} was written by a newer cardwatch and is left untouched; upgrade cardwatch")

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """Opening in WAL mode writes files. Where that fails and nothing waits in the log, the file alone is read."""
        try:
            connection = self._session.connection or self._connect()
        except sqlite3.Error as error:
            log = Path(f"{self.path}-wal")
            if self._session.writing or _code(error) not in _UNWRITABLE or (log.exists() and log.stat().st_size):
                raise
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?immutable=1&mode=ro", uri=True)) as still:
                if self._format_of(still) < FORMAT_VERSION:
                    raise
                yield still
        else:
            yield connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        from cardwatch.store.migrations import migrate

        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("BEGIN IMMEDIATE")
        found = self._format_of(connection)
        if found < FORMAT_VERSION:
            migrate(connection)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        connection.execute("COMMIT")
        if 0 < found < FORMAT_VERSION:
            _erase_leftovers(connection)

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                if connection := self._session.connection:
                    return connection.execute(sql, parameters).fetchall()
                with self._reading() as connection:
                    return connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                if _code(error) != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise self._explain(error) from None
            except (UnicodeEncodeError, OverflowError):
                cause = "that value cannot be stored: it is not valid text, or is too large a number"
                raise RejectedWrite(cause) from None
            time.sleep(0.001)  # some statements, such as a change of journal mode, do not wait by themselves

    def value(self, sql: str, *parameters: object) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def write(self, sql: str, *parameters: object) -> list[Any]:
        if self._is_writing():  # the usual case, and a nested transaction costs as much as a small statement
            return self.rows(sql, *parameters)
        with self.transaction():
            return self.rows(sql, *parameters)

    def write_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            assert self._session.connection
            try:
                self._session.connection.executemany(sql, rows)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def write_in_steps(self, table: str, change: str, where: str, *parameters: object) -> None:
        """Apply an UPDATE or DELETE to any number of rows. They are found first, and changed a few at a time."""
        found = [row[0] for row in self.rows(f"SELECT rowid FROM {table} WHERE {where}", *parameters)]
        for start in range(0, len(found), _ROWS_IN_A_STEP):
            ids = ", ".join(map(str, found[start : start + _ROWS_IN_A_STEP]))
            self.write(f"{change} WHERE rowid IN ({ids}) AND {where}", *parameters)

    def insert(self, table: str, values: Mapping[str, object]) -> int:
        marks = ", ".join("?" * len(values))
        sql = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({marks}) RETURNING rowid"
        return int(self.write(sql, *values.values())[0][0])

    def insert_many(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """In few statements, since a full-text index writes a segment at the end of each."""
        marks = f"({', '.join('?' * len(columns))})"
        for start in range(0, len(rows), _ROWS_IN_A_STATEMENT):
            some = rows[start : start + _ROWS_IN_A_STATEMENT]
            sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join([marks] * len(some))}"
            self.write(sql, *chain.from_iterable(some))

    def update(self, table: str, key: str, id_: int, values: Mapping[str, object]) -> None:
        assignments = ", ".join(f"{column} = ?" for column in values)
        self.write(f"UPDATE {table} SET {assignments} WHERE {key} = ?", *values.values(), id_)

    def _is_writing(self) -> bool:
        session = self._session
        # On a disk fault SQLite rolls back by itself. If that error was swallowed, the rest must not commit.
        if session.writing and not (session.connection and session.connection.in_transaction):
            raise StoreError(f"cannot use the registry {self.path}: {_ADVICE['SQLITE_IOERR']}")
        return session.writing

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Takes the write lock at once, so that what is read inside still holds at the commit. It nests."""
        if self._is_writing():
            yield
            return
        session = self._session
        self.ensure_writable()
        committed: list[Callable[[], None]] = []
        try:
            session.writing, session.after_commit = True, committed
            with self.turns.take(background=session.background):
                self.rows("BEGIN IMMEDIATE")
                self._ensure_not_newer(self.value("PRAGMA user_version"))  # it may have been upgraded beside us
                yield
                self.rows("COMMIT")
        except BaseException:
            if session.connection:
                session.connection.rollback()
            raise
        finally:
            session.writing = False
        for action in committed:
            action()

    def write_in_background(self) -> None:
        """From now on, this thread's transactions let a person's go first."""
        self._session.background = True

    def ensure_writable(self) -> None:
        if self._read_only:
            raise Refused("the registry was opened read-only")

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
        """A consistent, checked copy, which appears whole or not at all. It keeps an older format, for going back."""
        is_older = self._is_older()
        if not is_older:
            self.rows("SELECT 1")
        destination = absolute(destination)
        try:
            self._ensure_replaceable(destination)
            with tempfile.TemporaryDirectory(prefix=f".{destination.name}.", dir=destination.parent) as folder:
                partial = Path(folder, destination.name)
                partial.touch(0o600)
                with closing(sqlite3.connect(self.path)) if is_older else self._reading() as source:
                    self._copy(source, partial)
                partial.replace(destination)
        except (OSError, sqlite3.Error) as error:
            if _code(error) == "SQLITE_CORRUPT":
                raise self._explain(error) from None
            cause = error.strerror if isinstance(error, OSError) else error
            raise StoreError(f"cannot write the backup {destination}: {cause}; check the path and the disk") from None

    def _ensure_replaceable(self, destination: Path) -> None:
        if destination.is_dir():
            raise StoreError(f"{destination} is a folder; name a file, such as {destination / self.path.name}")
        if str(destination.resolve()) in (f"{self.path.resolve()}{suffix}" for suffix in ("", "-wal", "-shm")):
            raise StoreError(f"{destination} is the registry itself; back it up to another file")
        if not destination.exists():
            return
        if destination.is_file():
            with destination.open("rb") as file:
                header = file.read(_APPLICATION_ID_AT + 4)
            if not header or header[_APPLICATION_ID_AT:] == APPLICATION_ID.to_bytes(4):
                return
        raise StoreError(f"{destination} exists and is not a backup, so it is left alone; choose another name")

    def _is_older(self) -> bool:
        """A registry that cannot be read is not, and opening it as usual says why."""
        existing = f"{self.path.absolute().as_uri()}?mode=rw"
        with suppress(sqlite3.Error), closing(sqlite3.connect(existing, uri=True)) as probe:
            return 0 < self._format_of(probe) < FORMAT_VERSION
        return False

    def _copy(self, source: sqlite3.Connection, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
            if copy.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                raise StoreError(f"cannot use the registry {self.path}: {_ADVICE['SQLITE_CORRUPT']}")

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
