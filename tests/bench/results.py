"""Every sample of a run, kept as JSON so that the report can be made again."""

import json
import statistics
from dataclasses import asdict, dataclass, field

from tests.bench.markdown import number


@dataclass
class Results:
    about: str = ""
    scenarios: dict = field(default_factory=dict)
    pools: dict = field(default_factory=dict)  # No-op jobs a second by system, and then by pool.
    figures: dict = field(default_factory=dict)  # Samples by subject, and then by name.
    sections: dict = field(default_factory=dict)  # Markdown, from the parts that draw their own.

    @classmethod
    def load(cls, path):
        return cls(**json.loads(path.read_text()))

    def save(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1))

    def add(self, subject, figures):
        print(subject, {name: round(value, 1) for name, value in figures.items()}, flush=True)
        for name, value in figures.items():
            self.figures.setdefault(subject, {}).setdefault(name, []).append(value)

    def take_figures(self, newer):
        """They replace those of the same subject and name."""
        for subject, its in newer.figures.items():
            self.figures.setdefault(subject, {}).update(its)

    def subjects(self, prefix):
        return [subject for subject in self.figures if subject.startswith(prefix)]

    def samples(self, subject, name):
        return self.figures.get(subject, {}).get(name, [])

    def median(self, subject, name):
        """None if it was not measured."""
        samples = self.samples(subject, name)
        return statistics.median(samples) if samples else None

    def with_spread(self, subject, name):
        samples, median = self.samples(subject, name), self.median(subject, name)
        return f"{number(median)} ({number(min(samples))} to {number(max(samples))})"
