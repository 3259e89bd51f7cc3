global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: stream-gate
    # By DNS, which finds every worker after `docker compose up --scale gate=4`.
    dns_sd_configs:
      - {names: [gate], type: A, port: 6066}
      - {names: [review], type: A, port: 6067}
