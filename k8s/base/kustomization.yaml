# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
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
  - name: runfeed-settings
    literals:
      - HOST=0.0.0.0
      - METRICS_PORT=9090
      - PORT=8080
      - RUNFEED_DRAIN_SECONDS=20
      - RUNFEED_HEARTBEAT_SECONDS=15
      - RUNFEED_MAX_STREAMS=20000
