# Alert rules for Prometheus. docs/reference/metrics.md explains the metrics.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer"

      - alert: WeirFlowStuck
        expr: weir_flow_stuck == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The flow {{ $labels.flow }} is stuck. See why at http://{{ $labels.instance }}/readyz"

      - alert: WeirKafkaRetentionNear
        expr: weir_kafka_retention_used_ratio >= 0.7
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Records that {{ $labels.part }} has not delivered are {{ $value | humanizePercentage }} of the way to being deleted"

      # A new series can begin above 0, and increase() does not count that first value.
      - alert: WeirDataLost
        expr: |
          increase(weir_own_total{kind=~"source|channel|sink", name=~"lost-.+|dropped|droppedBySystem"}[1h]) > 0
          or (
            weir_own_total{kind=~"source|channel|sink", name=~"lost-.+|dropped|droppedBySystem"} > 0
            unless last_over_time(weir_own_total[10m] offset 1h)
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.part }} has lost data ({{ $labels.name }}). Read the log on {{ $labels.instance }}"

      - alert: WeirRejecting
        expr: rate(weir_events_rejected_total[10m]) / rate(weir_events_in_total[10m]) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.part }} sends {{ $value | humanizePercentage }} of events to the dead letters"

      - alert: WeirBadTimes
        expr: rate(weir_guest_bad_times_total[10m]) / rate(weir_events_in_total{kind="interceptor"}[10m]) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.part }} finds no usable time in {{ $value | humanizePercentage }} of events"

      - alert: WeirSwapRefused
        expr: weir_guest_swap_refused == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A module for {{ $labels.part }} was refused or reverted. Run weir status on {{ $labels.instance }}"

      - alert: WeirReloadRefused
        expr: weir_reload_refused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The configuration on disk is not the one that runs. Run weir status on {{ $labels.instance }}"
