# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-stores }
spec:
  podSelector: { matchLabels: { app.kubernetes.io/name: runfeed } }
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 5432 }, { port: 6379 }]
      to:
        - podSelector:
            matchExpressions:
              - { key: app.kubernetes.io/name, operator: In, values: [postgres, redis] }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: stores }
spec:
  podSelector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [postgres, redis] }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector: { matchLabels: { app.kubernetes.io/name: runfeed } }
      ports: [{ port: 5432 }, { port: 6379 }]
