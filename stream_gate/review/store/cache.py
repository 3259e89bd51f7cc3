"""The SQLite cache file. It can be rebuilt from Kafka, so its schema is never migrated."""

import hashlib
import itertools
import logging
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from stream_gate.core.errors import GateError, RefusalError

log = logging.getLogger(__name__)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS items (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE,
    -- The id under which its next decision would be recorded.
    latest TEXT,
    open INTEGER, erased INTEGER DEFAULT 0, indexed INTEGER DEFAULT 0,
    partition INTEGER, offset INTEGER, time INTEGER, age INTEGER, topic_key BLOB,
    input TEXT, input_partition INTEGER, input_offset INTEGER, input_time INTEGER, input_id TEXT,
    -- `input_id`, or 'earlier' if that is empty and the input topic has been recreated.
    effective_input_id TEXT,
    slot BLOB, payload_id BLOB, readable INTEGER,
    doc_id TEXT, title TEXT, source TEXT, site TEXT, kind INTEGER, score REAL
);
CREATE INDEX IF NOT EXISTS by_position ON items (partition, offset);
CREATE INDEX IF NOT EXISTS by_latest ON items (latest);
CREATE INDEX IF NOT EXISTS by_doc_id ON items (doc_id);
CREATE INDEX IF NOT EXISTS by_topic_key ON items (topic_key) WHERE topic_key NOT NULL;
CREATE INDEX IF NOT EXISTS by_slot ON items (slot, payload_id) WHERE slot NOT NULL;
CREATE INDEX IF NOT EXISTS by_input ON items (input, input_partition) WHERE open AND slot NOT NULL;
CREATE INDEX IF NOT EXISTS by_kind ON items (kind, score, age, site, open) WHERE open;
CREATE INDEX IF NOT EXISTS by_site ON items (site, kind, score, age, open) WHERE open;
CREATE INDEX IF NOT EXISTS by_age ON items (age, kind, score, site, open) WHERE open;
CREATE INDEX IF NOT EXISTS unindexed ON items (seq) WHERE open AND NOT indexed;
-- Documents have few combinations of these, so filters and counts work on a small number.
CREATE TABLE IF NOT EXISTS kinds (
    kind INTEGER PRIMARY KEY, issues TEXT, language TEXT, policy TEXT, keeps_previous INTEGER,
    UNIQUE (issues, language, policy, keeps_previous)
);
CREATE TABLE IF NOT EXISTS bodies (seq INTEGER PRIMARY KEY, key BLOB, headers BLOB, value BLOB);
-- One row for each of an item's `compute_field_hashes`.
CREATE TABLE IF NOT EXISTS fields (
    seq INTEGER, hash INTEGER, PRIMARY KEY (seq, hash)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS fields_by_hash ON fields (hash);
CREATE TABLE IF NOT EXISTS shards (shard INTEGER PRIMARY KEY, dirty_since INTEGER);
CREATE TABLE IF NOT EXISTS decisions (
    id TEXT PRIMARY KEY, outcome TEXT, time TEXT, recorded INTEGER, body TEXT
);
CREATE INDEX IF NOT EXISTS by_outcome ON decisions (recorded, outcome);
CREATE INDEX IF NOT EXISTS by_time ON decisions (time);
CREATE TABLE IF NOT EXISTS positions (
    topic TEXT, partition INTEGER, next INTEGER, last_offset INTEGER, last_time INTEGER,
    topic_id TEXT, PRIMARY KEY (topic, partition)
);
CREATE TABLE IF NOT EXISTS watches (
    input TEXT, partition INTEGER, next INTEGER, min_offset INTEGER, max_item_offset INTEGER,
    topic_id TEXT,
    PRIMARY KEY (input, partition)
);
CREATE TABLE IF NOT EXISTS versions (
    input TEXT, partition INTEGER, offset INTEGER, slot BLOB, payload_id BLOB,
    due INTEGER DEFAULT 0,
    PRIMARY KEY (input, partition, offset, slot)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS versions_by_slot ON versions (slot, payload_id);
CREATE INDEX IF NOT EXISTS versions_due ON versions (due) WHERE due;
CREATE TABLE IF NOT EXISTS persisted_versions (
    slot BLOB, payload_id BLOB, is_deletion INTEGER,
    input TEXT, partition INTEGER, offset INTEGER, time INTEGER, topic_id TEXT,
    PRIMARY KEY (slot, partition, offset, time)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS checkpoints (role TEXT PRIMARY KEY, body TEXT);
"""
_TABLES = (
    *("items", "bodies", "fields", "decisions", "positions"),
    *("watches", "versions", "persisted_versions", "checkpoints"),
)
_PRAGMAS = (
    "locking_mode = EXCLUSIVE",
    "page_size = 16384",
    "synchronous = NORMAL",
    "secure_delete = ON",
    "cache_size = -32000",
    "temp_store = MEMORY",  # The temp directory may be read-only.
)
# Legacy caches do not erase deleted text.
_LEGACY_FILE_PATTERN = f"{'[0-9a-f]' * 16}-*.sqlite"


@contextmanager
def open_cache(
    directory: Path, topic_key: object, settings_key: object = None, *, temporary: bool = False
) -> Iterator[sqlite3.Connection]:
    """Open the cache for `topic_key` with an exclusive lock.

    If another process holds the lock, the next numbered file in `directory` is used.
    """
    file_prefix = f"review-{_compute_digest(topic_key)}-{_compute_digest((_SCHEMA, settings_key))}"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if temporary:
            database = _open_unlinked_database(directory / f"{secrets.token_hex(8)}.tmp")
        else:
            paths = (
                directory / f"{file_prefix}-{file_index}.sqlite" for file_index in itertools.count()
            )
            database = next(filter(None, map(_try_open_exclusive, paths)))
            _remove_unlocked_files(directory, _LEGACY_FILE_PATTERN)
    except (OSError, sqlite3.Error) as error:
        cause = f"cannot keep the review cache in {directory}: {error}."
        remedy = "Set --cache-dir to a writable directory."
        raise RefusalError("cache_unusable", cause, remedy) from error
    try:
        with closing(database):
            yield database
    except sqlite3.Error as error:
        remedy = (
            f"Free some disk space in {directory}, or empty it. Decisions are stored in Kafka, so "
            "none is lost."
        )
        raise GateError("cache_failed", f"the review cache failed: {error}.", remedy) from error


def clear_tables(database: sqlite3.Connection) -> None:
    for table in _TABLES:
        database.execute(f"DELETE FROM {table}")


def purge_deleted_rows(database: sqlite3.Connection) -> None:
    """Truncate the write-ahead log and remove unlocked caches of the same topic.

    Both can still contain deleted rows.
    """
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    path = Path(database.execute("PRAGMA database_list").fetchone()["file"])
    if path.suffix == ".sqlite":
        _remove_unlocked_files(path.parent, f"{path.name.rsplit('-', 2)[0]}-*.sqlite")


def _compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _remove_unlocked_files(directory: Path, pattern: str) -> None:
    for path in directory.glob(pattern):
        with (
            suppress(OSError, sqlite3.Error),
            closing(sqlite3.connect(path, timeout=0)) as connection,
        ):
            connection.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
            path.with_name(f"{path.name}-wal").unlink(missing_ok=True)
            path.unlink()


def _open_unlinked_database(path: Path) -> sqlite3.Connection:
    """Open a database at `path` and unlink it, so that no file remains after any exit."""
    try:
        return _open_database(path, "MEMORY")
    finally:
        path.unlink(missing_ok=True)


def _try_open_exclusive(path: Path) -> sqlite3.Connection | None:
    """Open `path`, or return None if it is locked. A corrupt file is deleted and recreated."""
    try:
        return _open_database(path, "WAL")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return None
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
    log.warning("%s is damaged, and will be rebuilt.", path)
    path.unlink()
    return _try_open_exclusive(path)


def _open_database(path: Path, journal_mode: str) -> sqlite3.Connection:
    # `touch` may open and close the file, which would release this process's lock on it.
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=0, cached_statements=1024)
    database.row_factory = sqlite3.Row
    try:
        for pragma in (*_PRAGMAS, f"journal_mode = {journal_mode}"):
            database.execute(f"PRAGMA {pragma}")
        database.executescript(f"BEGIN EXCLUSIVE; {_SCHEMA} COMMIT;")
    except sqlite3.Error:
        database.close()
        raise
    return database
