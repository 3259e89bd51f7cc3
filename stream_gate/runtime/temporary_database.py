"""A SQLite database for data that can be rebuilt, and that must not be held in memory."""

import sqlite3
import tempfile


def open_temporary_database(schema: str, *, cache_megabytes: int) -> sqlite3.Connection:
    """Open a database with `schema` in an unlinked file in the temporary directory.

    It stays in one transaction, so a page is written only when it leaves the page cache. One thread
    at a time may use it.
    """
    with tempfile.NamedTemporaryFile(prefix="stream-gate-") as file:
        database = sqlite3.connect(file.name, autocommit=True, check_same_thread=False)
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f"PRAGMA cache_size = {-1000 * cache_megabytes}; BEGIN; {schema}"
        )
    return database
