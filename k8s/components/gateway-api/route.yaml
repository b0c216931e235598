# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: { name: runfeed }
spec:
  parentRefs: [{ name: public, namespace: gateway, sectionName: https }]
  hostnames: [runfeed.example.com]
  rules:
    - matches:
        - { path: { type: PathPrefix, value: /events } }
      timeouts: { request: 0s }
      backendRefs: [{ name: runfeed-gateway, port: 80 }]
    - matches:
        - { path: { type: PathPrefix, value: /mcp } }
        - { path: { type: PathPrefix, value: /q } }
      timeouts: { request: 0s }
      backendRefs: [{ name: runfeed-core, port: 80 }]
    - matches:
        - { path: { type: PathPrefix, value: / } }
      timeouts: { request: 90s }
      backendRefs: [{ name: runfeed-core, port: 80 }]
