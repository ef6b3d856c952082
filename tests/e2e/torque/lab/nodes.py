"""What takes two nodes and two users: requests in parts, pbsdsh, and who may do what."""

import subprocess
from pathlib import Path

import pbs


def output_of(resources: str, script: str) -> list[str]:
    job = pbs.sh(f"echo '{script}' | as-user alice qsub -j oe -l {resources} -W block=true")
    return Path(f"STDIN.o{job.split('.')[0]}").read_text().split()


def status(script: str) -> int:
    return subprocess.run(script, shell=True, capture_output=True, check=False).returncode


pbs.sh("qmgr -c 'set node node1 properties = ib, gpus = 2'")
# The first part could have either node, and must leave the second part the only one that suits it.
files = output_of("nodes=1:ppn=2+1:ib:gpus=2", "cat $PBS_NODEFILE $PBS_GPUFILE")
assert files == ["node2", "node2", "node1", "node1-gpu0", "node1-gpu1"], files
copies = "pbsdsh -s uname -n; pbsdsh -o -u uname -n | sort; pbsdsh -h node1 uname -n"
hosts = output_of("nodes=node2:ppn=2+node1", copies)
assert hosts == ["node2", "node2", "node1", "node1", "node2", "node1"], hosts
assert output_of("procs=7", "echo $PBS_NP $PBS_NUM_NODES") == ["7", "2"]
assert output_of("select=4:ncpus=2:mem=64mb", "echo $PBS_NP $PBS_NUM_NODES") == ["8", "2"]
assert output_of("nodes=1 -W group_list=users", "id -gn") == ["users"]

pbs.sh("setres -u alice -d 1:00:00 ALL")
outsider = pbs.sh("echo true | as-user bob qsub -p 100")
assert output_of("nodes=2", "echo inside") == ["inside"] and pbs.attributes(outsider)["job_state"] == "Q"
for command in (f"qdel {outsider}", f"qrun {outsider}", "pbsnodes -o node1", "qmgr -c 'create queue mine'"):
    assert status(f"as-user alice {command}") == 159, command
assert status("as-user alice releaseres alice.0") == status("as-user alice setres ALL") == 1
pbs.sh("releaseres alice.0")
pbs.until("bob's job has run", lambda: pbs.attributes(outsider).get("exit_status") == "0")
