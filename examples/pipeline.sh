#!/bin/sh
# Counts the primes below 400,000 in eight slices, then adds the slices up.
# Run it in a cluster: gridmill try -- sh examples/pipeline.sh
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >count.sh <<'JOB'
#!/bin/sh
#$ -N count -cwd -j y -o slice.$TASK_ID -l h_rt=0:5:0
awk -v from=$(((SGE_TASK_ID - 1) * 50000)) 'BEGIN {
  for (n = from; n < from + 50000; n++) {
    for (d = 2; d * d <= n && n % d; d++);
    primes += n > 1 && d * d > n
  }
  print primes
}'
JOB

cat >total.sh <<'JOB'
#!/bin/sh
#$ -N total -cwd -j y -o total.txt
cat slice.* | awk '{ sum += $1 } END { print sum, "primes below 400000" }'
JOB

echo '$ qsub -h -t 1-8 count.sh; qsub -hold_jid count total.sh; qstat'
qsub -h -t 1-8 count.sh
total=$(qsub -terse -hold_jid count total.sh)
qstat

printf '\n$ gridmill why %s\n' "$total"
gridmill why "$total"

printf '\n$ qrls count; gridmill wait %s; cat total.txt\n' "$total"
qrls count
gridmill wait "$total"
cat total.txt

printf '\n$ qacct -j count    (abridged)\n'
qacct -j count | awk '$1 == "taskid" { task = $2 } $1 == "exit_status" { status = $2 }
  $1 == "cpu" { print "task", task, "exited", status, "after", $2, "of CPU" }' | sort
