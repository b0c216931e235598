# Merge into your Prometheus's configuration. The alerts and the dashboard rely on `job`, `namespace`, `role` and `pod`.
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: runfeed
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        selectors:
          - { role: pod, label: app.kubernetes.io/name=runfeed }
    relabel_configs:
      - { source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep }
      - { source_labels: [__meta_kubernetes_namespace], target_label: namespace }
      - { source_labels: [__meta_kubernetes_pod_name], target_label: pod }
      - { source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], target_label: role }
