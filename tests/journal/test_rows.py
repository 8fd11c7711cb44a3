import random
import sqlite3
from contextlib import closing

from qdaemon.journal.sqlite.rows import as_queries


def test_the_queries_give_back_the_rows_whatever_they_share():
    chance = random.Random(1)
    kinds = [[None], ["same"], [7], [None, "some"], [1, 2], [0.5] * 50 + [1.5]]
    with closing(sqlite3.connect(":memory:")) as db:
        for _ in range(200):
            columns = chance.choices(kinds, k=chance.randint(1, 5))
            count = chance.choice([1, 2, 3, 31, 32, 33, 300])
            rows = [tuple(map(chance.choice, columns)) for _ in range(count)]
            assert [row for query in as_queries(rows) for row in db.execute(*query)] == rows
