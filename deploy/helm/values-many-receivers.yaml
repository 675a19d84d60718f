# Receivers behind deploy/collector/load-balancing.yaml. Each gets a subset of the traffic, so none issues reports:
# deploy/ray/rayjob.yaml, or `outcomegate gate --from`, evaluates their combined exports.
# Replace BUCKET/PREFIX, and add the AWS_* variables to the Secret.
replicas: 3

policy: |
  [[tokens]]
  name = "agents"
  secret = "${INGEST_TOKEN}"
  scopes = ["ingest"]

  [[tokens]]
  name = "monitoring"
  secret = "${READ_TOKEN}"
  scopes = ["read"]

  [export]
  to = "s3://BUCKET/PREFIX"
  cron = "*/5 * * * *"

  [retention]
  keep = "7d"
