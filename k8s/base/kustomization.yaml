apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - core.yaml
  - gateway.yaml
  - relay.yaml
  - worker.yaml
  - network-policies.yaml
configMapGenerator:
  # Its name carries a hash of its content, so a changed setting rolls the pods.
  - name: runfeed-settings
    literals:
      - HOST=0.0.0.0
      - PORT=8080
      - METRICS_PORT=9090
      - RUNFEED_DRAIN_SECONDS=20
      - RUNFEED_HEARTBEAT_SECONDS=15
      - RUNFEED_MAX_STREAMS=20000
