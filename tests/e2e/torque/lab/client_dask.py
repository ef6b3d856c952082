"""dask-jobqueue's PBSCluster, with its own select= and with nodes=."""

import os
import socket
from pathlib import Path

import pbs
from dask_jobqueue import PBSCluster
from distributed import Client


def where() -> tuple[str, str, str]:
    return socket.gethostname(), os.environ["PBS_JOBID"], os.environ["PBS_NP"]


def compute(resources: str | None) -> None:
    scheduler = {"host": pbs.HEAD, "dashboard": False, "dashboard_address": f"{pbs.HEAD}:0"}
    cluster = PBSCluster(
        cores=3, processes=1, memory="1GB", resource_spec=resources, walltime="00:10:00", account="chem",
        queue="all.q", log_directory="logs", nanny=False, interface="eth0", scheduler_options=scheduler,
    )
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=180)
        hosts, jobs, processors = zip(*client.run(where).values())
        assert (set(hosts), processors) == (pbs.NODES, ("3", "3"))
        assert {f"{worker.job_id}.head" for worker in cluster.workers.values()} == set(jobs)
        assert sum(client.gather(client.map(pow, range(50), [3] * 50))) == 1225**2
        assert all(Path(f"logs/dask-worker.e{job.split('.')[0]}").stat().st_size > 0 for job in jobs)
        cluster.scale(jobs=0)
        pbs.until("the workers' jobs end", lambda: not pbs.unfinished())


compute(None)
compute("nodes=1:ppn=3,mem=1gb")
