"""Asks the cluster itself, to judge what a client says."""

import socket
import subprocess
import time
from collections.abc import Callable

NODES = {"node1", "node2"}
# Left to themselves, the clients find their own address by trying a public one.
HEAD = socket.gethostbyname("head")


def sh(script: str) -> str:
    return subprocess.run(script, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def until(what: str, condition: Callable[[], object], seconds: int = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}\n{sh('qstat | tail')}"
        time.sleep(0.2)


def attributes(job: str) -> dict[str, str]:
    pairs = (line.strip().partition(" = ") for line in sh(f"qstat -f -1 '{job}'").splitlines()[1:])
    return {name: value for name, _, value in pairs}


def unfinished() -> list[str]:
    """The state of each job that is not complete."""
    return [row.split()[4] for row in sh("qstat -c").splitlines()[2:]]
