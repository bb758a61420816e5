# Each alert is shown quiet at one time, and firing at another.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="kanat", instance="a"}', values: 1x10 0x20}
      - {series: 'kanat_build_info{job="kanat", instance="a"}', values: 1x10 stale}
      - {series: 'up{job="other", instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: KanatDown, eval_time: 12m, exp_alerts: []}
      - alertname: KanatDown
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, job: kanat, instance: a}
            exp_annotations: {summary: "Prometheus cannot reach a", runbook: "docs/runbook.md#kanatdown"}

  - interval: 1m
    input_series:
      - {series: 'kanat_route_state{job="kanat", instance="a", route="r", state="held"}', values: 0x10 1 0 1x20}
      - {series: 'kanat_route_state{job="kanat", instance="a", route="r", state="starting"}', values: 0x10 0 1 0x20}
      - {series: 'kanat_route_state{job="kanat", instance="a", route="r", state="paused"}', values: 1x10 0x22}
    alert_rule_test:
      - {alertname: KanatRouteStuck, eval_time: 12m, exp_alerts: []}
      - alertname: KanatRouteStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: kanat, route: r}
            exp_annotations: {summary: "Route r is stuck; kanat status names the cause", runbook: "docs/runbook.md#kanatroutestuck"}

  - interval: 1m
    input_series:
      - {series: 'kanat_consumer_lag_seconds{job="kanat", instance="a", route="r", topic="t", partition="0"}', values: 9000-500x15 1600+60x20}
    alert_rule_test:
      - {alertname: KanatLagGrowing, eval_time: 15m, exp_alerts: []}
      - alertname: KanatLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, route: r}
            exp_annotations: {summary: "Route r is falling behind", runbook: "docs/runbook.md#kanatlaggrowing"}

  - interval: 1m
    input_series:
      - {series: 'kanat_retention_headroom_seconds{job="kanat", instance="a", route="r"}', values: 3600-60x55}
      - {series: 'kanat_consumer_lag_seconds{job="kanat", instance="a", route="r", stream="S"}', values: 0+60x55}
    alert_rule_test:
      - {alertname: KanatRetentionNear, eval_time: 44m, exp_alerts: []}
      - alertname: KanatRetentionNear
        eval_time: 48m
        exp_alerts:
          - exp_labels: {severity: critical, job: kanat, route: r}
            exp_annotations: {summary: "Unread data of route r is near its retention", runbook: "docs/runbook.md#kanatretentionnear"}

  - interval: 1m
    input_series:
      - {series: 'kanat_source_gaps_total{job="kanat", instance="a", route="r"}', values: _x10 1x30}
    alert_rule_test:
      - {alertname: KanatSourceGap, eval_time: 30m, exp_alerts: []}
      - alertname: KanatSourceGap
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: kanat, route: r}
            exp_annotations: {summary: "The source of route r lost messages before they were carried", runbook: "docs/runbook.md#kanatsourcegap"}

  - interval: 1m
    input_series:
      - {series: 'kanat_messages_settled_total{job="kanat", instance="a", route="r", outcome="dead"}', values: 5x20 6x20}
      - {series: 'kanat_messages_settled_total{job="kanat", instance="a", route="r", outcome="delivered"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: KanatDeadLetters, eval_time: 19m, exp_alerts: []}
      - alertname: KanatDeadLetters
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, route: r}
            exp_annotations: {summary: "Route r has new dead letters", runbook: "docs/runbook.md#kanatdeadletters"}

  - interval: 1m
    input_series:
      - {series: 'kanat_messages_settled_total{job="kanat", instance="a", route="r", outcome="dropped"}', values: 0x20 6x20}
    alert_rule_test:
      - {alertname: KanatDropping, eval_time: 19m, exp_alerts: []}
      - alertname: KanatDropping
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, route: r}
            exp_annotations: {summary: "Route r has dropped messages", runbook: "docs/runbook.md#kanatdropping"}

  - interval: 1m
    input_series:
      - {series: 'kanat_stream_fill_ratio{job="kanat", instance="a", stream="S"}', values: 0.79x10 0.81x20}
      - {series: 'kanat_stream_fill_ratio{job="kanat", instance="a", stream="KANAT_JOURNAL"}', values: 1x30}
    alert_rule_test:
      - {alertname: KanatStreamFilling, eval_time: 10m, exp_alerts: []}
      - alertname: KanatStreamFilling
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, stream: S}
            exp_annotations: {summary: "Stream S is over 80% full", runbook: "docs/runbook.md#kanatstreamfilling"}

  - interval: 1m
    input_series:
      - {series: 'kanat_connection_up{job="kanat", instance="a", system="kafka", name="main"}', values: 1 0 1x8 0x10}
    alert_rule_test:
      - {alertname: KanatConnectionLost, eval_time: 1m, exp_alerts: []}
      - alertname: KanatConnectionLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, job: kanat, instance: a, system: kafka, name: main}
            exp_annotations: {summary: "a does not reach kafka main", runbook: "docs/runbook.md#kanatconnectionlost"}

  - interval: 1m
    input_series:
      - {series: 'kanat_certificate_expiry_timestamp_seconds{job="kanat", instance="a", system="nats", name="nats/client"}', values: 1210200x20}
    alert_rule_test:
      - {alertname: KanatCertificateExpiring, eval_time: 9m, exp_alerts: []}
      - alertname: KanatCertificateExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, system: nats, name: nats/client}
            exp_annotations: {summary: "The certificate nats/client of nats has under 14 days left", runbook: "docs/runbook.md#kanatcertificateexpiring"}

  - interval: 1m
    input_series:
      - {series: 'kanat_config_last_reload_successful{job="kanat", instance="a"}', values: 1x10 0x10}
    alert_rule_test:
      - {alertname: KanatReloadFailed, eval_time: 12m, exp_alerts: []}
      - alertname: KanatReloadFailed
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, job: kanat, instance: a}
            exp_annotations: {summary: "a cannot use its routes file, and would not survive a restart", runbook: "docs/runbook.md#kanatreloadfailed"}
