# Required: an image that you built from deploy/docker/Dockerfile and pushed, with its tag.
image: ""
imagePullSecrets: []

# Required: a Secret whose keys become environment variables. It sets OUTCOMEGATE_TOKEN and the policy's variables.
existingSecret: ""

# Each replica has a separate store. For more than one, see values-many-receivers.yaml.
replicas: 1

# outcomegate.toml. Replace it with --set-file policy=outcomegate.toml. Only /var/lib/outcomegate is persistent.
policy: |
  [[tokens]]
  name = "agents"
  secret = "${INGEST_TOKEN}"
  scopes = ["ingest"]

  [[tokens]]
  name = "monitoring"
  secret = "${READ_TOKEN}"
  scopes = ["read"]

  [[schedules]]
  name = "nightly"
  cron = "0 6 * * *"
  settle = "15m"
  directory = "/var/lib/outcomegate/reports"

# A kubernetes.io/tls Secret, mounted at /etc/outcomegate-tls for use in the policy's [server] section.
tlsSecret: ""

storage:
  size: 50Gi
  className: ""

resources:
  requests:
    cpu: "1"
    memory: 2Gi
  limits:
    memory: 3Gi

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
