apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: runfeed-stores
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed }
  policyTypes: [Egress]
  egress:
    # To any address. Narrow it with `to: [{ ipBlock: { cidr: ... } }]`, and add your provider's ports.
    - ports:
        - port: 5432 # PostgreSQL
        - port: 6432 # PgBouncer
        - port: 6379 # Redis
        - port: 6380 # Redis over TLS
        - port: 26379 # Sentinel
