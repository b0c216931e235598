# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata:
  name: runfeed-core
  labels: { app.kubernetes.io/name: runfeed, app.kubernetes.io/component: core }
spec:
  targetRef: { group: '', kind: Service, name: runfeed-core }
  default:
    timeoutSec: 86400
    connectionDraining: { drainingTimeoutSec: 45 }
    logging: { enabled: false }
---
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata:
  name: runfeed-core
  labels: { app.kubernetes.io/name: runfeed, app.kubernetes.io/component: core }
spec:
  targetRef: { group: '', kind: Service, name: runfeed-core }
  default:
    config:
      type: HTTP
      httpHealthCheck: { portSpecification: USE_SERVING_PORT, requestPath: /readyz }
---
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata:
  name: runfeed-gateway
  labels: { app.kubernetes.io/name: runfeed, app.kubernetes.io/component: gateway }
spec:
  targetRef: { group: '', kind: Service, name: runfeed-gateway }
  default:
    timeoutSec: 86400
    connectionDraining: { drainingTimeoutSec: 45 }
    logging: { enabled: false }
---
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata:
  name: runfeed-gateway
  labels: { app.kubernetes.io/name: runfeed, app.kubernetes.io/component: gateway }
spec:
  targetRef: { group: '', kind: Service, name: runfeed-gateway }
  default:
    config:
      type: HTTP
      httpHealthCheck: { portSpecification: USE_SERVING_PORT, requestPath: /readyz }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-gke }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [core, gateway] }
  policyTypes: [Ingress]
  ingress:
    - from:
        - { ipBlock: { cidr: 35.191.0.0/16 } }
        - { ipBlock: { cidr: 130.211.0.0/22 } }
      ports: [{ port: http }]
