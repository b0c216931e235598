# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-default }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: runfeed } }
  policyTypes: [Ingress, Egress]
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-clients }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [core, gateway] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { runfeed-client: 'true' } }
      ports: [{ port: http }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-metrics }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: runfeed } }
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: { matchLabels: { runfeed-metrics: 'true' } }
      ports: [{ port: metrics }]
