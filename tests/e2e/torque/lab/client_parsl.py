"""Parsl's TorqueProvider: apps in a block of two nodes, then its status and cancel."""

import os
import sys

import parsl
import pbs
from parsl.executors import HighThroughputExecutor
from parsl.jobs.states import JobState
from parsl.launchers import SimpleLauncher
from parsl.providers import TorqueProvider


@parsl.python_app
def cube(number: int) -> tuple[int, str, list[str]]:
    import os
    from pathlib import Path

    return number**3, os.environ["PBS_JOBID"], Path(os.environ["PBS_NODEFILE"]).read_text().split()


provider = TorqueProvider(
    queue="all.q", nodes_per_block=2, launcher=SimpleLauncher(),
    worker_init=f"export PATH={os.path.dirname(sys.executable)}:$PATH",
)
executor = HighThroughputExecutor(address=pbs.HEAD, max_workers_per_node=1, provider=provider)
with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, strategy="none", strategy_period=1)):
    cubes, jobs, nodes = zip(*(future.result(180) for future in [cube(number) for number in range(10)]))
    assert (sum(cubes), set(jobs), set(nodes[0])) == (45**2, set(provider.resources), pbs.NODES)

    too_wide = provider.submit("true", 4)
    assert [status.state for status in provider.status([jobs[0], too_wide])] == [JobState.RUNNING, JobState.PENDING]
    assert provider.cancel([too_wide]) == [True] and pbs.attributes(too_wide)["job_state"] == "C"
    short = provider.submit("true", 1)
    pbs.until("Parsl sees the end", lambda: provider.status([short])[0].state == JobState.COMPLETED)
pbs.until("shutting down ends the block", lambda: not pbs.unfinished())
