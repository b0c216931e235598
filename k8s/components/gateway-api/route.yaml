# A route has no say in access logs: drop the query string from your Gateway's, as it may hold a stream's `token`.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: runfeed
spec:
  parentRefs:
    - { name: public, namespace: gateway, sectionName: https }
  hostnames: [runfeed.example.com]
  rules:
    - matches:
        - path: { type: PathPrefix, value: /events }
      # No limit: this timeout covers the whole response, which a heartbeat does not extend.
      timeouts: { request: 0s }
      backendRefs:
        - { name: runfeed-gateway, port: 80 }
    - matches:
        - path: { type: PathPrefix, value: /mcp }
        - path: { type: PathPrefix, value: /q }
      timeouts: { request: 0s }
      backendRefs:
        - { name: runfeed-core, port: 80 }
    - matches:
        - path: { type: PathPrefix, value: / }
      timeouts: { request: 90s }
      backendRefs:
        - { name: runfeed-core, port: 80 }
