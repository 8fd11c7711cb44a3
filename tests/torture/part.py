"""A part: one run, with everything of its own, so that any number can go side by side."""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
from typing import NamedTuple

from tests.torture import results
from tests.torture.rigs import RIGS

_NAMESPACES = ["--mount", "--pid", "--net", "--ipc", "--mount-proc", "--kill-child"]


class Part(NamedTuple):
    kind: str
    faults: int
    seed: int
    slack: float = 1.0
    only: tuple[str, ...] = ()  # Faults to take in this order, in place of the whole deck.
    sabotage: str | None = None

    @property
    def name(self):
        return self.sabotage or f"{self.kind}-{self.faults}-seed-{self.seed}"

    def deal(self):
        """Shuffled rounds, so that even a short run meets every fault."""
        chance, deck = random.Random(f"{self.seed}/deck"), RIGS[self.kind].faults.DECK
        rounds = (self.only or chance.sample(deck, len(deck)) for _ in itertools.count())
        return list(itertools.islice(itertools.chain.from_iterable(rounds), self.faults))

    def run(self, out):
        """Return its result. A part that `out` already has is not run again."""
        directory = out / self.name
        if not (directory / results.FILE).exists():
            directory.mkdir(parents=True, exist_ok=True)
            unshare = ["unshare", *_NAMESPACES, *(["--map-root-user"] if os.geteuid() else [])]
            module = [sys.executable, "-m", "tests.torture.run", json.dumps(self)]
            with tempfile.TemporaryDirectory(prefix="qd-torture-") as home:
                status = subprocess.run([*unshare, *module, home, directory]).returncode
            if status:
                return results.Result(violations=[f"{self.name}: the test exited {status}"])
        return results.read(directory)
