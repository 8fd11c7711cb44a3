"""Builds metric families from plain mappings."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from qdaemon.engine.stats import BUCKETS, Histogram

Samples = Mapping[Any, float]  # By a label's value, or by a tuple of several labels' values.


def gauge(name: str, text: str, samples: Samples | float, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"qdaemon_{name}", text, labels=labels)
    for label_values, value in _rows(samples):
        family.add_metric(label_values, value)
    return family


def counter(name: str, text: str, samples: Samples | float, *labels: str) -> Metric:
    family = CounterMetricFamily(f"qdaemon_{name}", text, labels=labels)
    for label_values, value in _rows(samples):
        family.add_metric(label_values, value)
    return family


def histogram(name: str, text: str, by_label: Mapping[str, Histogram], label: str) -> Metric:
    family = HistogramMetricFamily(f"qdaemon_{name}", text, labels=[label])
    bounds = [*map(str, BUCKETS), "+Inf"]
    for value, its in by_label.items():
        buckets = zip(bounds, itertools.accumulate(its.counts), strict=True)
        family.add_metric([value], list(buckets), its.sum)
    return family


def _rows(samples: Samples | float) -> Iterable[tuple[tuple[str, ...], float]]:
    if not isinstance(samples, Mapping):
        return [((), float(samples))]
    return [((key,) if isinstance(key, str) else key, float(n)) for key, n in samples.items()]
