# For `promtool test rules`.
rule_files: [../../deploy/prometheus/alerts.yaml]

tests:
  - name: a healthy server fires no alert
    interval: 1m
    input_series:
      - {series: 'up{job="outcomegate"}', values: 1x60}
      - {series: 'outcomegate_ingest_items_total{result="repeated"}', values: 0+9x60}
      - {series: 'outcomegate_ingest_items_total{result="rejected"}', values: 7x60}
      - {series: 'outcomegate_ingest_refusals_total{code="503"}', values: 0x55 3x5}
      - {series: outcomegate_policy_valid, values: 1x57 0x3}
      - {series: outcomegate_ingest_queue_bytes, values: 10x60}
      - {series: outcomegate_ingest_queue_limit_bytes, values: 100x60}
      - {series: 'outcomegate_verifier_looks_total{verifier="ledger",status="unavailable"}', values: 0+5x60}
      - {series: 'outcomegate_verifier_looks_total{verifier="ledger",status="verified"}', values: 0+1x60}
      - {series: outcomegate_job_due_timestamp_seconds, values: 3500x60}
      - {series: 'outcomegate_delivery_attempts_total{status="failed"}', values: 0+1x60}
      - {series: 'outcomegate_gate_verdict{verdict="pass"}', values: 1x60}
      - {series: 'outcomegate_gate_verdict{verdict="fail"}', values: 0x60}
      - {series: outcomegate_gate_windows_revised_to_fail, values: 0x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 60m, exp_samples: []}

  - name: each failure fires its alert
    interval: 1m
    input_series:
      - {series: 'up{job="outcomegate"}', values: 0x60}
      - {series: 'outcomegate_ingest_items_total{result="rejected"}', values: 0+1x60}
      - {series: 'outcomegate_ingest_refusals_total{code="401"}', values: 0+1x60}
      - {series: 'outcomegate_ingest_refusals_total{code="503"}', values: 0+1x60}
      - {series: outcomegate_policy_valid, values: 0x60}
      - {series: outcomegate_ingest_queue_bytes, values: 90x60}
      - {series: outcomegate_ingest_queue_limit_bytes, values: 100x60}
      - {series: 'outcomegate_verifier_looks_total{verifier="ledger",status="unavailable"}', values: 0+5x60}
      - {series: 'outcomegate_verifier_looks_total{verifier="ledger",status="verified"}', values: 9x60}
      - {series: 'outcomegate_verifier_looks_total{verifier="other",status="verified"}', values: 0+1x60}
      - {series: outcomegate_job_due_timestamp_seconds, values: 60x60}
      - {series: outcomegate_oldest_pending_timestamp_seconds, values: 60x60}
      - {series: 'outcomegate_delivery_attempts_total{status="abandoned"}', values: 0x30 1x30}
      - {series: 'outcomegate_gate_verdict{schedule="a",verdict="fail"}', values: 1x60}
      - {series: 'outcomegate_gate_verdict{schedule="b",verdict="inconclusive"}', values: 1x60}
      - {series: outcomegate_gate_windows_revised_to_fail, values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="OutcomegateDown"}', value: 1}
          - {labels: '{alertname="OutcomegateLosingTelemetry"}', value: 2}
          - {labels: '{alertname="OutcomegateOverloaded"}', value: 2}
          - {labels: '{alertname="OutcomegatePolicyInvalid"}', value: 1}
          - {labels: '{alertname="OutcomegateVerifierUnavailable"}', value: 1}
          - {labels: '{alertname="OutcomegateJobOverdue"}', value: 1}
          - {labels: '{alertname="OutcomegateDeliveryFailing"}', value: 2}
          - {labels: '{alertname="OutcomegateGateFailed"}', value: 1}
          - {labels: '{alertname="OutcomegateGateInconclusive"}', value: 1}
          - {labels: '{alertname="OutcomegateLateFailure"}', value: 1}

  - name: a server that was never scraped is down
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="OutcomegateDown"}', value: 1}
