---
# Paths are relative to this file. targets.yml writes boards.json and token from an inventory.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: edgekit
    authorization:
      credentials_file: token
    file_sd_configs:
      - files: [boards.json]
