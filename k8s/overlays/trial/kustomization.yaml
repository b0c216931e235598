# For a look on a local cluster. Its secrets are public, so it has no Ingress.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: runfeed-trial
resources:
  - ../../base
  - postgres.yaml
  - redis.yaml
  - network-policies.yaml
images:
  # Any tag but `latest`, so that a node uses an image that was loaded into it.
  - { name: runfeed, newTag: trial }
configMapGenerator:
  - name: runfeed-settings
    behavior: merge
    literals:
      - RUNFEED_STREAM_MEMORY_MB=64
secretGenerator:
  - name: runfeed-secrets
    literals:
      - DATABASE_URL=postgres://runfeed:trial-only@postgres:5432/runfeed
      - REDIS_URL=redis://:trial-only@redis:6379
      - RUNFEED_OPERATOR_KEY=trial-only-operator-key-that-is-public
      - RUNFEED_ENCRYPTION_KEY=trial-only-encryption-key-that-is-public
  - name: store-password
    literals:
      - password=trial-only
patches:
  - target: { kind: Deployment, name: runfeed-.* }
    patch: |
      - { op: replace, path: /spec/template/spec/containers/0/resources/requests, value: { cpu: 100m, memory: 256Mi } }
  - target: { kind: HorizontalPodAutoscaler }
    patch: |
      - { op: replace, path: /spec/maxReplicas, value: 2 }
