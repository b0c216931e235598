# For GKE's Gateway. List it after the component gateway-api.
# For a regional Gateway, add your proxy-only subnet to the NetworkPolicy runfeed-gke.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policies.yaml
patches:
  # GKE refuses a route with timeouts.
  - target: { kind: HTTPRoute, name: runfeed }
    patch: |
      - { op: remove, path: /spec/rules/0/timeouts }
      - { op: remove, path: /spec/rules/1/timeouts }
      - { op: remove, path: /spec/rules/2/timeouts }
