groups:
  - name: kanat
    rules:
      - alert: KanatDown
        expr: up == 0 and on (job) count by (job) (last_over_time(kanat_build_info[1d]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot reach {{ $labels.instance }}"
          runbook: docs/runbook.md#kanatdown

      - alert: KanatRouteStuck
        expr: sum by (job, route) (kanat_route_state{state=~"held|starting"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Route {{ $labels.route }} is stuck; kanat status names the cause"
          runbook: docs/runbook.md#kanatroutestuck

      - alert: KanatLagGrowing
        expr: |
          max by (job, route) (kanat_consumer_lag_seconds) > 300
          and max by (job, route) (kanat_consumer_lag_seconds) > max by (job, route) (kanat_consumer_lag_seconds offset 5m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} is falling behind"
          runbook: docs/runbook.md#kanatlaggrowing

      - alert: KanatRetentionNear
        expr: 3 * min by (job, route) (kanat_retention_headroom_seconds) < max by (job, route) (kanat_consumer_lag_seconds)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Unread data of route {{ $labels.route }} is near its retention"
          runbook: docs/runbook.md#kanatretentionnear

      # A gap is often found at start, before the first scrape.
      - alert: KanatSourceGap
        expr: |
          sum by (job, route) (
            increase(kanat_source_gaps_total[15m]) > 0
            or kanat_source_gaps_total > 0 unless kanat_source_gaps_total offset 15m
          )
        labels: {severity: critical}
        annotations:
          summary: "The source of route {{ $labels.route }} lost messages before they were carried"
          runbook: docs/runbook.md#kanatsourcegap

      # The count of letters also shows those made before an instance's first scrape.
      - alert: KanatDeadLetters
        expr: |
          max by (job, route) (kanat_dead_letters) > max by (job, route) (kanat_dead_letters offset 15m)
          or sum by (job, route) (increase(kanat_messages_settled_total{outcome="dead"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} has new dead letters"
          runbook: docs/runbook.md#kanatdeadletters

      - alert: KanatDropping
        expr: sum by (job, route) (increase(kanat_messages_settled_total{outcome="dropped"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Route {{ $labels.route }} has dropped messages"
          runbook: docs/runbook.md#kanatdropping

      # The journal discards its oldest entries instead of filling.
      - alert: KanatStreamFilling
        expr: max by (job, stream) (kanat_stream_fill_ratio{stream!="KANAT_JOURNAL"}) >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} is over 80% full"
          runbook: docs/runbook.md#kanatstreamfilling

      - alert: KanatConnectionLost
        expr: kanat_connection_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not reach {{ $labels.system }} {{ $labels.name }}"
          runbook: docs/runbook.md#kanatconnectionlost

      - alert: KanatCertificateExpiring
        expr: min by (job, system, name) (kanat_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate {{ $labels.name }} of {{ $labels.system }} has under 14 days left"
          runbook: docs/runbook.md#kanatcertificateexpiring

      - alert: KanatReloadFailed
        expr: kanat_config_last_reload_successful == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its routes file, and would not survive a restart"
          runbook: docs/runbook.md#kanatreloadfailed
