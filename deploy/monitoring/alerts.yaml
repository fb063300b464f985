groups:
  - name: protocall
    rules:
      - alert: ProtocallNoWorker
        expr: absent(protocall_ready == 1 and on (instance) protocall_model_info)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No worker is ready, so orders are waiting. Run `protocall status`." }
      - alert: ProtocallUnread
        expr: sum by (topic) (protocall_owned_partitions) == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No process is assigned {{ $labels.topic }}. Run `protocall status`." }
      - alert: ProtocallBehind
        expr: sum by (topic) (protocall_lag_messages) > 1000
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.topic }} is falling behind. Start more workers." }
      - alert: ProtocallSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(protocall_suggestion_seconds_bucket[15m]))) > 15
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Some suggestions take over 15 s." }
      - alert: ProtocallRetrying
        expr: increase(protocall_retries_total[5m]) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach Kafka, Redis or the RIS." }
      - alert: ProtocallRejects
        expr: sum(increase(protocall_rejects_total[1h])) > 10
        labels: { severity: warning }
        annotations: { summary: "Messages are being refused. Run `protocall rejects`." }
      - alert: ProtocallAgreementFell
        expr: >-
          sum(increase(protocall_reviews_total{agreed="true"}[1d])) / sum(increase(protocall_reviews_total[1d]))
          < sum(increase(protocall_reviews_total{agreed="true"}[14d])) / sum(increase(protocall_reviews_total[14d])) - 0.1
          and sum(increase(protocall_reviews_total[1d])) > 100
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Agreement is ten points below usual. See the dashboard's drift." }
      - alert: ProtocallWorkersDisagree
        expr: >-
          count(count_values("sum", (protocall_precedents_checksum > 0) and changes(protocall_precedents_checksum[5m]) == 0)) > 1
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Workers hold different precedents. Restart them, one at a time." }
      - alert: ProtocallMixedModels
        expr: count(count by (fingerprint) (protocall_model_info)) > 1
        for: 2h
        labels: { severity: warning }
        annotations: { summary: "Workers run different encoders or settings. Finish the upgrade, or set `quantise = false` on mixed processors." }
      - alert: ProtocallSnapshotFailing
        expr: increase(protocall_snapshot_failures_total[1h]) > 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot write its snapshot, so a restart would be slow." }
