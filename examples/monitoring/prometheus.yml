# Scrapes every manager, active or not, and every agent. See docs/monitoring.md.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# On a cluster with credentials, give each job a user's folder from `heddle admin credentials`:
#
#   scheme: https
#   tls_config: { ca_file: /etc/prometheus/heddle/ca.pem }
#   authorization: { credentials_file: /etc/prometheus/heddle/token }
scrape_configs:
  - job_name: heddle-manager
    static_configs:
      - targets: ["127.0.0.1:8088"]
  - job_name: heddle-agent
    static_configs:
      - targets: ["127.0.0.1:8042"]
