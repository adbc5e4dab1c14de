# For `promtool test rules`. Each alert has a series on which it fires, and others on which it must stay quiet.
rule_files:
  - ../../examples/monitoring/alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="weir", instance="dead:1"}', values: "1+0x4 0+0x9" }
      - { series: 'up{job="weir", instance="restarted:1"}', values: "1+0x8 0 0 1" }
      - { series: 'up{job="other", instance="dead:2"}', values: "0+0x14" }
    alert_rule_test:
      - { alertname: WeirDown, eval_time: 4m }
      - alertname: WeirDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: weir, instance: "dead:1" }
            exp_annotations: { summary: "The agent at dead:1 does not answer" }

  - interval: 1m
    input_series:
      - { series: 'weir_flow_stuck{instance="h:1", flow="stalled"}', values: "0+0x4 1+0x5 0+0x4" }
      - { series: 'weir_flow_stuck{instance="h:1", flow="hiccup"}', values: "0+0x8 1 1 0+0x4" }
    alert_rule_test:
      - { alertname: WeirFlowStuck, eval_time: 4m }
      - alertname: WeirFlowStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: "h:1", flow: stalled }
            exp_annotations: { summary: "The flow stalled is stuck. See why at http://h:1/readyz" }
      - { alertname: WeirFlowStuck, eval_time: 12m }

  - interval: 1m
    input_series:
      - { series: 'weir_kafka_retention_used_ratio{kind="source", part="r1"}', values: "0.6+0x9 0.8+0x9" }
      - { series: 'weir_kafka_retention_used_ratio{kind="source", part="r2"}', values: "0.6+0x19" }
    alert_rule_test:
      - { alertname: WeirKafkaRetentionNear, eval_time: 9m }
      - alertname: WeirKafkaRetentionNear
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: critical, kind: source, part: r1 }
            exp_annotations: { summary: "Records that r1 has not delivered are 80% of the way to being deleted" }

  - interval: 1m
    input_series:
      - { series: 'weir_events_in_total{kind="interceptor", part="broken"}', values: "0+1000x60" }
      - { series: 'weir_guest_bad_times_total{kind="interceptor", part="broken"}', values: "0+0x20 250+250x39" }
      - { series: 'weir_events_rejected_total{kind="interceptor", part="broken"}', values: "0+0x20 500+500x39" }
      - { series: 'weir_events_rejected_total{kind="interceptor", part="usual"}', values: "0+20x60" }
      - { series: 'weir_events_in_total{kind="interceptor", part="usual"}', values: "0+1000x60" }
      - { series: 'weir_guest_bad_times_total{kind="interceptor", part="usual"}', values: "0+20x60" }
      - { series: 'weir_events_in_total{kind="interceptor", part="idle"}', values: "100+0x60" }
      - { series: 'weir_guest_bad_times_total{kind="interceptor", part="idle"}', values: "100+0x60" }
    alert_rule_test:
      - { alertname: WeirBadTimes, eval_time: 20m }
      - alertname: WeirBadTimes
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, kind: interceptor, part: broken }
            exp_annotations: { summary: "broken finds no usable time in 25% of events" }
      - { alertname: WeirRejecting, eval_time: 20m }
      - alertname: WeirRejecting
        eval_time: 45m
        exp_alerts:
          - exp_labels: { severity: warning, kind: interceptor, part: broken }
            exp_annotations: { summary: "broken sends 50% of events to the dead letters" }

  - interval: 1m
    input_series:
      - { series: 'weir_guest_swap_refused{instance="h:1", kind="interceptor", part="r1.i1"}', values: "0+0x4 1+0x9 0" }
      - { series: 'weir_reload_refused{instance="h:1"}', values: "0+0x4 1+0x9 0" }
    alert_rule_test:
      - { alertname: WeirSwapRefused, eval_time: 4m }
      - alertname: WeirSwapRefused
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "h:1", kind: interceptor, part: r1.i1 }
            exp_annotations: { summary: "A module for r1.i1 was refused or reverted. Run weir status on h:1" }
      - { alertname: WeirSwapRefused, eval_time: 15m }
      - { alertname: WeirReloadRefused, eval_time: 7m }
      - alertname: WeirReloadRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: "h:1" }
            exp_annotations: { summary: "The configuration on disk is not the one that runs. Run weir status on h:1" }
      - { alertname: WeirReloadRefused, eval_time: 15m }

  - interval: 1m
    input_series:
      - { series: 'weir_own_total{instance="h:1", kind="source", part="r1", name="lost-offsets"}', values: "0+0x79 7+0x79" }
      - { series: 'weir_own_total{instance="h:1", kind="source", part="r2", name="dropped"}', values: "_x80 3+0x79" }
      - { series: 'weir_own_total{instance="h:1", kind="channel", part="c1", name="lost-events"}', values: "0+0x79 2+0x79" }
      - { series: 'weir_own_total{instance="h:1", kind="sink", part="k1", name="lost-events"}', values: "_x80 2+0x79" }
      - { series: 'weir_own_total{instance="h:1", kind="source", part="r3", name="lost-bytes"}', values: "0+0x159" }
      - { series: 'weir_own_total{instance="h:1", kind="source", part="r3", name="split-records"}', values: "0+1x159" }
      - { series: 'weir_own_total{instance="h:1", kind="interceptor", part="r3.i1", name="dropped"}', values: "0+1x159" }
    alert_rule_test:
      - { alertname: WeirDataLost, eval_time: 75m }
      - alertname: WeirDataLost
        eval_time: 85m
        exp_alerts:
          - exp_labels: { severity: critical, instance: "h:1", kind: source, part: r1, name: lost-offsets }
            exp_annotations: { summary: "r1 has lost data (lost-offsets). Read the log on h:1" }
          - exp_labels: { severity: critical, instance: "h:1", kind: source, part: r2, name: dropped }
            exp_annotations: { summary: "r2 has lost data (dropped). Read the log on h:1" }
          - exp_labels: { severity: critical, instance: "h:1", kind: channel, part: c1, name: lost-events }
            exp_annotations: { summary: "c1 has lost data (lost-events). Read the log on h:1" }
          - exp_labels: { severity: critical, instance: "h:1", kind: sink, part: k1, name: lost-events }
            exp_annotations: { summary: "k1 has lost data (lost-events). Read the log on h:1" }
      - { alertname: WeirDataLost, eval_time: 150m }
