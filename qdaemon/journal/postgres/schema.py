"""Creates and migrates the journal's schema, however many hosts start at once."""

from qdaemon.journal import migrations
from qdaemon.journal.postgres.link import NOW, Link
from qdaemon.model.errors import Misconfigured

_WHERE = "the schema qdaemon"


def pending(link: Link, host: str | None, *, in_use: bool) -> list[migrations.Migration]:
    """What the schema lacks. Raises Misconfigured if this release may not use it."""
    (encoding,) = link.row("SHOW server_encoding")
    if encoding != "UTF8":  # SQL_ASCII too: it takes bytes that no daemon could read back.
        raise Misconfigured(
            f"database: its encoding is {encoding}, and qdaemon needs UTF8; make one with "
            "`createdb --encoding UTF8 --locale C --template template0`, and move any jobs to it "
            "with pg_dump"
        )
    found = _format(link)
    missing = migrations.pending("postgres", found, _WHERE, in_use=in_use)
    if found.version and not all(migration.online for migration in missing):
        others = f"SELECT hostname FROM nodes WHERE lease_until > {NOW} AND host <> %s"
        for hostname in link.row(others, [host or ""]):
            raise Misconfigured(
                f"{_WHERE} needs a migration that the release on {hostname} could not work "
                "with; stop every host, then start them on the new release"
            )
    return missing


def migrate(link: Link, host: str, *, in_use: bool) -> None:
    if not pending(link, host, in_use=in_use):
        return
    # Taken before the transaction begins, which then sees all that the last holder created.
    link.execute("SET lock_timeout = 0; SELECT pg_advisory_lock(hashtext('qdaemon schema'))")
    with link.connection.transaction():
        link.execute("SET LOCAL enable_seqscan = on")  # A migration may well read every job.
        # CREATE SCHEMA IF NOT EXISTS needs the right to create one, even if it exists.
        if not link.row("SELECT 1 FROM pg_namespace WHERE nspname = 'qdaemon'"):
            link.execute("CREATE SCHEMA qdaemon")
        link.execute("CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)")
        for migration in pending(link, host, in_use=in_use):
            link.execute(migration.script)
            link.execute("INSERT INTO migrations VALUES (%s)", [migration.version])


def _format(link: Link) -> migrations.Format:
    has_table = "SELECT 1 FROM pg_tables WHERE schemaname = 'qdaemon' AND tablename = %s"
    version = oldest = 0
    if link.row(has_table, ["migrations"]):
        version = oldest = link.row("SELECT coalesce(max(version), 0) FROM qdaemon.migrations")[0]
    if link.row(has_table, ["compatibility"]):
        (oldest,) = link.row(migrations.OLDEST_FORMAT.format(version))
    return migrations.Format(version, oldest)
