"""Finds the number and kind of workers with which a tuned peer runs no-op jobs fastest."""

from dataclasses import replace

from tests.bench import measures
from tests.bench.markdown import number, table


def at_their_best(systems, results):
    """Each pool is tried once in a run."""
    for system in systems:
        if system.pools_to_try and system.name not in results.pools:
            results.pools[system.name] = {
                pool: measures.drain(replace(system, pool=pool))["drain"]
                for pool in system.pools_to_try
            }
            print(system.name, results.pools[system.name], flush=True)
    best = {name: max(rates, key=rates.get) for name, rates in results.pools.items()}
    return [replace(system, pool=best.get(system.name, system.pool)) for system in systems]


def draw(results):
    rows = []
    for name, rates in results.pools.items():
        ranked = sorted(rates, key=rates.get, reverse=True)
        best, *others = (f"`{pool}`: {number(rates[pool])}" for pool in ranked)
        rows.append([name, best, "; ".join(others)])
    return table(["", "The fastest", "The others"], rows)
