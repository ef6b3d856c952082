# Prometheus alert rules for Gridmill. They expect a scrape job called "gridmill" that lists every master.
groups:
  - name: gridmill
    rules:
      - alert: GridmillHasNoLeader
        expr: absent(up{job="gridmill"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No master answers. Running jobs go on, and no new one starts.

      - alert: GridmillHostsDown
        expr: gridmill_hosts{state="down"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} hosts are not connected. "gridmill doctor" names them.'

      - alert: GridmillQueuesInError
        expr: gridmill_slots_idle{reason="queue_error"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} slots lie in queues that are in error. "gridmill doctor" says why.'

      - alert: GridmillIdleBesideWork
        expr: |
          sum without (reason) (gridmill_slots_idle{reason!~"no_demand|closed|reserved"}) > 0.25 * gridmill_slots
          and ignoring (state) gridmill_tasks{state="waiting"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: A quarter of the slots are idle while tasks wait. "gridmill status" gives the reasons.

      - alert: GridmillLongWait
        expr: gridmill_longest_wait_seconds > 2 * 86400
        labels: { severity: info }
        annotations:
          summary: A job that is ready was submitted more than two days ago.

      - alert: GridmillSlowCommits
        expr: histogram_quantile(0.99, rate(gridmill_commit_seconds_bucket[10m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits take over a second, and every submission waits for one. Look at the store's disk.

      - alert: GridmillSlowPasses
        expr: histogram_quantile(0.99, rate(gridmill_pass_seconds_bucket[10m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Scheduling holds up requests for over a second at a time.
