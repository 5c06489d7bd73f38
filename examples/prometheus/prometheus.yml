# Scrapes a manager and its nodes. Prometheus's host must be in heddle.trusted-networks.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: heddle-manager
    static_configs:
      - targets: [manager:8088]
  - job_name: heddle-node
    static_configs:
      - targets: [worker1:8042, worker2:8042]
