"""Toil's torque batch system: a fan-out, a worker that dies, and an interrupted leader."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pbs
from toil import realtimeLogger
from toil.common import Toil
from toil.job import Job


def cube(_job: Job, number: int) -> tuple[int, str]:
    return number**3, os.environ["PBS_NP"]


def fan_out(job: Job) -> list[object]:
    return [job.addChildJobFn(cube, number, cores=2).rv() for number in (2, 3)]


def die(_job: Job) -> None:
    os._exit(9)


def linger(_job: Job) -> None:
    Path.home().joinpath("lingering").write_text(os.environ["PBS_JOBID"])
    time.sleep(600)


def lead(flow: str) -> None:
    realtimeLogger.get_public_ip = lambda: pbs.HEAD
    Path(f"{flow}.work").mkdir()
    words = f"{flow}.store --workDir={flow}.work --batchSystem=torque --retryCount=0 --disableProgress"
    words += " --defaultMemory=1G --defaultDisk=10M --publishWorkflowMetrics=no"
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args(words.split())) as workflow:
        print(workflow.start(Job.wrapJobFn(globals()[flow])))


def leader(flow: str) -> subprocess.Popen[str]:
    environment = os.environ | {"TOIL_HISTORY": "False"}
    command = ["env", "--default-signal=INT", sys.executable, __file__, flow]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def check() -> None:
    said = leader("fan_out").communicate()[0]
    assert "[(8, '2'), (27, '2')]" in said, said
    said = leader("die").communicate()[0]
    assert "exit value 9" in said, said

    interrupted, mark = leader("linger"), Path.home() / "lingering"
    pbs.until("the job runs", lambda: mark.exists() and mark.read_text())
    interrupted.send_signal(signal.SIGINT)
    interrupted.communicate()
    pbs.until("Toil has deleted it", lambda: not pbs.unfinished())
    assert pbs.attributes(mark.read_text())["comment"] == "deleted by alice@head"


if __name__ == "__main__":
    if sys.argv[1:]:
        lead(sys.argv[1])
    else:
        check()
