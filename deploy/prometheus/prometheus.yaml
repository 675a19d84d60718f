global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: outcomegate
    authorization:
      # A file in this directory that contains a token with the scope read.
      credentials_file: outcomegate.token
    static_configs:
      - targets: ["127.0.0.1:4318"]
