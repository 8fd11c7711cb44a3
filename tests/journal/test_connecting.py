"""Which servers the journal will use, which it refuses, and which it waits for."""

import os
import socket
import subprocess
from contextlib import closing

import psycopg
import pytest

from qdaemon.journal import open_database
from qdaemon.model.errors import JournalUnavailable, Misconfigured
from tests import leftovers
from tests.harness import ROOT
from tests.journal.node import Site
from tests.postgres import PASSWORD, PGBOUNCER, Cluster, pooler

DEBIANS_PYTHON = "/usr/bin/python3"

needs_pgbouncer = pytest.mark.skipif(
    not os.path.exists(PGBOUNCER), reason="needs Debian's pgbouncer package"
)
needs_debians_psycopg = pytest.mark.skipif(
    not os.path.exists("/usr/lib/python3/dist-packages/psycopg"),
    reason="needs Debian's python3-psycopg package",
)


@pytest.fixture
def open_journal(tmp_path):
    return lambda url: open_database(Site(tmp_path, url).settings, in_use=False).close()


@pytest.fixture(scope="module")
def german(postgres):
    with pytest.MonkeyPatch.context() as patch, leftovers.allowed():
        patch.setenv("LANGUAGE", "de")  # Which needs no German locale to be generated.
        cluster = Cluster(lc_messages="C.UTF-8", fsync="off").start()
    with cluster:
        cluster.sql(f"CREATE ROLE crowded LOGIN CONNECTION LIMIT 0 PASSWORD '{PASSWORD}'")
        cluster.sql(f"CREATE ROLE barred LOGIN PASSWORD '{PASSWORD}'")
        cluster.sql("REVOKE CONNECT ON DATABASE template1 FROM PUBLIC")
        yield cluster


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_another_encoding_is_refused_before_anything_is_stored(postgres, open_journal, encoding):
    url = postgres.new_database(f"ENCODING {encoding} TEMPLATE template0")
    with pytest.raises(Misconfigured, match=f"is {encoding}, and qdaemon needs UTF8"):
        open_journal(url)
    with psycopg.connect(url) as connection:
        assert connection.execute("SELECT to_regnamespace('qdaemon')").fetchone()[0] is None


@pytest.mark.parametrize(
    ("query", "verdict", "said"),
    [
        ("dbname=absent", Misconfigured, "existiert nicht"),
        ("password=wrong", Misconfigured, "fehlgeschlagen"),
        ("user=nobody", Misconfigured, "fehlgeschlagen"),
        ("user=barred&dbname=template1", Misconfigured, "keine Berechtigung"),
        ("options=-cwork_mem%3Dlots", Misconfigured, "Wert f"),
        ("sslmode=surely", Misconfigured, "sslmode"),
        ("user=crowded", JournalUnavailable, "zu viele Verbindungen"),
        ("target_session_attrs=standby", JournalUnavailable, "standby"),
    ],
)
def test_a_refusal_is_understood_in_any_language(german, open_journal, query, verdict, said):
    with pytest.raises(verdict, match=said):
        open_journal(f"{german.url()}?{query}")


def test_a_name_is_not_taken_for_the_cause(open_journal, tmp_path):
    with pytest.raises(JournalUnavailable):
        open_journal(f"postgresql:///qdaemon?host={tmp_path}/password")


@needs_debians_psycopg
def test_debians_psycopg_gets_past_a_silent_server_and_understands_a_refusal(german):
    script = """if True:
        import sys
        from qdaemon.journal.postgres import connecting
        print(connecting.connect(sys.argv[1]).info.port)
        connecting.connect_vetted(sys.argv[1] + "&dbname=absent")
    """
    with socket.create_server(("127.0.0.1", 0)) as silent:
        both = german.url().replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        program = [DEBIANS_PYTHON, "-c", script, f"{both}?connect_timeout=2"]
        done = subprocess.run(program, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == f"{german.port}\n", done.stderr
    assert "Rejected: PostgreSQL" in done.stderr


@needs_pgbouncer
@pytest.mark.parametrize(
    ("mode", "in_turn"), [("transaction", 0), ("transaction", 1), ("statement", 0)]
)
def test_a_pooler_that_shares_sessions_is_refused_and_they_stay_as_they_were(
    postgres, open_journal, mode, in_turn
):
    with pooler(postgres, postgres.url(), pool_mode=mode, server_round_robin=in_turn) as url:
        if in_turn:
            with psycopg.connect(url) as one, psycopg.connect(url) as other:
                assert one.execute("SELECT 1") and other.execute("SELECT 1")  # Fills the pool.
        with pytest.raises(Misconfigured, match="pool_mode = session"):
            open_journal(url)
        with psycopg.connect(url, autocommit=True) as application:
            assert {application.execute("SHOW enable_seqscan").fetchone() for _ in "ab"} == {
                ("on",)
            }


@needs_pgbouncer
def test_a_pooler_in_session_mode_works(postgres, database_url, tmp_path):
    with (
        pooler(postgres, database_url, pool_mode="session") as url,
        closing(Site(tmp_path, url)) as site,
    ):
        node = site.join()
        job = node.submit()
        assert node.claimed_ids() == [job]
        with node.writing() as journal:  # By this a host knows its own notifications.
            assert journal.db.value("SELECT pg_backend_pid()") == journal.db.backend
