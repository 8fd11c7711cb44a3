"""Moves a SQLite journal into an empty PostgreSQL one: all of it, or nothing."""

import os
from contextlib import closing

from qdaemon.journal import migrations, nodes, sqlite
from qdaemon.journal.database import Record
from qdaemon.journal.postgres import host_id, schema, setting_up
from qdaemon.journal.postgres.link import NOW, Link
from qdaemon.journal.sqlite import SQLite
from qdaemon.model.errors import AlreadyRunning, Misconfigured
from qdaemon.settings.schema import Settings

_NUMBERED = ("jobs", "nodes", "shutdowns", "batches", "records", "unreported")
_OTHERS = (
    *("attempts", "large_values", "dependencies", "needs", "untold", "batch_parts"),
    *("rates", "paused_queues", "requests", "schedules", "clock", "follow_ups"),
    *("tags", "marks", "periods", "activity"),
    "declarations",
)


def transfer(settings: Settings) -> Record:
    """The caller holds the state directory."""
    path = os.path.join(settings.state_dir, sqlite.FILE_NAME)
    if not os.path.exists(path):
        raise Misconfigured(f"there is no {path} to move")
    if nodes.any_alive(settings.state_dir):
        raise AlreadyRunning("a process left by an upgrade is still finishing its jobs")

    host = host_id(settings.state_dir)
    with closing(SQLite.open(settings.state_dir)) as source, setting_up(settings) as link:
        if source.value("PRAGMA user_version") > migrations.available(source.kind)[-1].version:
            raise Misconfigured(f"{path} was written by a newer qdaemon; move it with that release")
        schema.migrate(link, host, in_use=False)
        with source.snapshot(), link.connection.transaction():
            _make_room(link)
            copied = {table: _copy(source, link, table) for table in (*_NUMBERED, *_OTHERS)}
            # Its nodes are dead, so the first host to start recovers what they held.
            link.execute("UPDATE nodes SET host = %s, lease_until = 1", [host])
            link.execute("UPDATE shutdowns SET host = %s", [host])
            link.execute("DELETE FROM whereabouts")
            for table, last in source.all("SELECT name, seq FROM sqlite_sequence"):
                link.execute(
                    "SELECT setval(pg_get_serial_sequence(%s, 'id'), %s + 1, false)", [table, last]
                )
        link.execute("ANALYZE jobs")
        source.all("PRAGMA journal_mode = DELETE")  # So that what is kept is one file.
    os.rename(path, kept := f"{path}.migrated")
    return {"jobs": copied["jobs"], "kept": kept}


def _make_room(link: Link) -> None:
    link.execute("LOCK TABLE nodes, jobs")
    for hostname in link.row(f"SELECT hostname FROM nodes WHERE lease_until > {NOW}"):
        raise AlreadyRunning(f"a daemon on {hostname} is using the database; stop it first")
    if link.row("SELECT 1 FROM jobs LIMIT 1"):
        raise Misconfigured("database: it already holds jobs, and two journals cannot be merged")
    link.execute(f"TRUNCATE {', '.join((*_NUMBERED, *_OTHERS))}")  # What an idle daemon left.


def _copy(source: SQLite, link: Link, table: str) -> int:
    columns = ", ".join(source.column("SELECT name FROM pragma_table_info(?)", table))
    with link.connection.cursor() as cursor:
        with cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in source.stream(f"SELECT {columns} FROM {table}"):
                copy.write_row(row)
        return cursor.rowcount
