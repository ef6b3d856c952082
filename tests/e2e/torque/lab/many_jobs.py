"""4,200 slots and 5,000 jobs of one processor: every slot is used, with no table to fill up."""

import time
from pathlib import Path

import pbs

Path("job.pbs").write_text("#!/bin/sh\n#PBS -l walltime=1:00:00 -j oe -o /dev/null\necho >>started\nexec sleep 3600\n")
started = time.monotonic()
pbs.sh("as-user alice sh -c 'seq 5000 | xargs -P 4 -I {} qsub -z job.pbs'")
print(f"submitted after {time.monotonic() - started:.0f} s")
pbs.until("4,200 scripts have begun", lambda: Path("started").stat().st_size == 4200, seconds=600)
print(f"all running after {time.monotonic() - started:.0f} s")
row = pbs.sh("qstat -q | grep ^all.q")
print(row)
assert row.split()[5:7] == ["4200", "800"]
assert pbs.sh("showq").endswith("Total Jobs: 5000   Active Jobs: 4200   Idle Jobs: 800   Blocked Jobs: 0")
pbs.sh("qdel all")
pbs.until("all have ended", lambda: not pbs.unfinished(), seconds=300)
