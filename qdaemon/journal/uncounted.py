"""What lingering processes have to say of their runs, until the daemon of their host has heard."""

from qdaemon.journal.database import Database


def add(db: Database, runs: str) -> None:
    """`runs` is about one step of them."""
    db.run("INSERT INTO uncounted (host, runs) VALUES (?, ?)", db.host, runs)


def take(db: Database) -> str | None:
    for id, runs in db.all("SELECT id, runs FROM uncounted WHERE host = ? LIMIT 1", db.host):
        db.run("DELETE FROM uncounted WHERE id = ?", id)
        db.meter.count_bytes(len(runs))
        return str(runs)
    return None
