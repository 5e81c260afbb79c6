# `max by` drops the instance, so that an alert goes on when another stats service takes over.
groups:
  - name: headrace-services
    rules:
      - alert: HeadraceNotReporting
        expr: absent(headrace_services)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No stats service reports, so the alerts on runs are blind. Check it and the store.
      - alert: HeadraceServiceMissing
        expr: max by (role) (headrace_services) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} is alive. Start one."
      - alert: HeadraceServiceUnhealthy
        expr: max by (role, instance) (headrace_healthy) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} at {{ $labels.instance }} cannot work. Its /health says why."
      - alert: HeadraceLaneMemoryFull
        expr: max(headrace_lane_memory_bytes) / max(headrace_lane_memory_limit_bytes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: New runs may have to wait for lanes. Raise HEADRACE_LANE_MEMORY_MB.

  - name: headrace-runs
    rules:
      - alert: HeadraceRunFailed
        expr: max by (kind, id, name) (headrace_status{status="FAILED"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has failed. Its error names the remedy."
      - alert: HeadraceRunRetrying
        expr: max by (kind, id, name) (increase(headrace_retries_total[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} keeps breaking off. Its log says why."
      - alert: HeadraceLagHigh
        expr: >-
          max by (kind, id, name) (headrace_lag_seconds) > 300
          and on (id) headrace_status{status="RUNNING"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} is more than five minutes behind its source."
      - alert: HeadraceRetainedLogHigh
        expr: max by (kind, id, name) (headrace_retained_log_bytes) > 10 * 1024 ^ 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source of {{ $labels.name }} keeps over 10 GB of log for it, which may fill its disk."
      - alert: HeadraceLogHeldAtRest
        expr: >-
          max by (kind, id, name) (headrace_checkpoint_age_seconds) > 6 * 3600
          and on (id) headrace_retained_log_bytes
          unless on (id) headrace_status{status=~"READY|RUNNING"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is not reading, and its source's log piles up. Start it, or reset it."
      - alert: HeadraceCheckpointsStalled
        expr: >-
          max by (kind, id, name) (headrace_checkpoint_age_seconds) > 1800
          and on (id) headrace_status{status="RUNNING"}
          unless on (id) headrace_checkpoint_age_seconds < 3 * headrace_checkpoint_interval_seconds
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} has had no checkpoint for half an hour."
      - alert: HeadraceRowsDropped
        expr: max by (kind, id, name) (increase(headrace_dropped_rows_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} leaves out rows that have bad values."
