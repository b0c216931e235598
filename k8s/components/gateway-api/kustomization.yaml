# A route has no say in access logs: drop the query string from your Gateway's, as it may hold a stream's `token`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - route.yaml
