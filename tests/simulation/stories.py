"""What tests of the host need to tell a story about a Cluster."""

import asyncio
import functools
from itertools import count, islice

from ctrlflow.definitions import plan
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.messages import partition_of
from tests.simulation.cluster import simulate
from tests.support.random_flows import code, flow_of


def story(**limits):
    """Makes a test of `async def test(cluster)`, with the default timing. The ledger must stay clean."""

    def decorate(test):
        @functools.wraps(test, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
        def run():
            ledger = simulate(test, limits=Limits(**limits))
            assert not ledger.faults, ledger.faults[0]

        del run.__wrapped__  # or pytest would look for a fixture named cluster
        return run

    return decorate


def steps(name, *seconds):
    """A flow of the steps s1, s2 and so on, which take that long."""
    return flow_of(name, [plan.Run(f"s{n}", code("mix", seconds=s)) for n, s in enumerate(seconds, 1)])


def hurried(name, timeout_ms):
    """A quick step that fails if it is kept waiting."""
    return flow_of(name, [plan.Timeout("limit", steps(name, 0.01).body, timeout_ms)])


def waiting(name, timeout_ms=None):
    return flow_of(name, [plan.ExternalJob("wait", "kind", "key", timeout_ms)])


async def settled_workers(cluster, number):
    """Oldest first. The first of all reads the ingress."""
    workers = []
    for _ in range(number):
        workers.append(cluster.start_worker())
        await cluster.until(lambda: is_even(cluster))
    await asyncio.sleep(1)
    return workers


def shares(cluster):
    return sorted(len(process.partitions) for process in cluster.workers)


def is_even(cluster):
    held = shares(cluster)
    return sum(held) == 64 and held[-1] - held[0] <= 1


def runs_of(process, number):
    """Ids of runs that fall to this worker, each in a partition of its own."""
    return [next(runs_in(partition)) for partition in islice(process.partitions, number)]


def runs_in(partition):
    return (id for n in count() if partition_of(id := f"run{n}") == partition)


def executions(cluster, run):
    """The worker and the path of each step that has begun."""
    return [(process, path) for process, of, path in cluster.ledger.steps if of == run]


async def start(cluster, flow, *runs):
    """Returns once they have all started."""
    await cluster.deploy(flow)
    for run in runs:
        await cluster.send("start", run, flow=flow.flow)
    await cluster.until(lambda: all(run in cluster.ledger.histories for run in runs))


async def endings(cluster, *runs, within_s=120):
    await cluster.until(lambda: all(run in cluster.ledger.endings for run in runs), within_s, 0.05)
    return [cluster.ledger.endings[run].what for run in runs]
