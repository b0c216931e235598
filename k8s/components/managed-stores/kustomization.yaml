# Lets pods reach the ports of PostgreSQL, PgBouncer, Redis, Redis over TLS and Sentinel at any address.
# Narrow the NetworkPolicy runfeed-stores with `to`, and add your provider's ports.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
