global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # Compose's DNS gives the address of every replica.
  - job_name: headrace
    dns_sd_configs:
      - names: [gateway, scheduler, reader, writer, stats]
        type: A
        port: 9464
        refresh_interval: 15s
