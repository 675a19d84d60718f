groups:
  - name: outcomegate-server
    rules:
      - alert: OutcomegateDown
        expr: up{job="outcomegate"} == 0 or absent(up{job="outcomegate"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Outcomegate cannot be scraped, so telemetry may be getting lost

      - alert: OutcomegateLosingTelemetry
        expr: |
          increase(outcomegate_ingest_refusals_total{code!="503"}[15m]) > 0
          or increase(outcomegate_ingest_items_total{result="rejected"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: Some {{ $labels.signal }} were permanently rejected, and are missing from reports

      - alert: OutcomegateOverloaded
        expr: |
          increase(outcomegate_ingest_refusals_total{code="503"}[5m]) > 0
          or outcomegate_ingest_queue_bytes / outcomegate_ingest_queue_limit_bytes > 0.8
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The receiver is responding with 503, or its queue is over 80% full

      - alert: OutcomegatePolicyInvalid
        expr: outcomegate_policy_valid == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The policy file cannot be loaded, so no gate passes

      - alert: OutcomegateVerifierUnavailable
        expr: |
          increase(outcomegate_verifier_looks_total{status="unavailable"}[1h]) > 0
          unless ignoring (status) sum without (status) (increase(outcomegate_verifier_looks_total{status!="unavailable"}[1h])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The verifier {{ $labels.verifier }} has returned only unavailable for an hour

      - alert: OutcomegateJobOverdue
        expr: time() - outcomegate_job_due_timestamp_seconds > 1800
        labels:
          severity: warning
        annotations:
          summary: The job {{ $labels.name }} is more than 30 minutes overdue

      - alert: OutcomegateDeliveryFailing
        expr: |
          time() - outcomegate_oldest_pending_timestamp_seconds > 900
          or increase(outcomegate_delivery_attempts_total{status="abandoned"}[1d]) > 0
        labels:
          severity: warning
        annotations:
          summary: A report of {{ $labels.schedule }} has not reached its {{ $labels.target }}

  - name: outcomegate-gate
    rules:
      - alert: OutcomegateGateFailed
        expr: outcomegate_gate_verdict{verdict="fail"} == 1
        labels:
          severity: critical
        annotations:
          summary: The last report of {{ $labels.schedule }} failed

      - alert: OutcomegateGateInconclusive
        expr: outcomegate_gate_verdict{verdict="inconclusive"} == 1
        labels:
          severity: warning
        annotations:
          summary: The last report of {{ $labels.schedule }} lacks the evidence to pass

      - alert: OutcomegateLateFailure
        expr: outcomegate_gate_windows_revised_to_fail > 0
        labels:
          severity: critical
        annotations:
          summary: Late evidence has failed an earlier window of {{ $labels.schedule }}
