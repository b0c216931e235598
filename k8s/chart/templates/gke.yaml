{{- /*
timeoutSec covers a whole response, so its default of 30 s would cut every stream.
drainingTimeoutSec is the pods' grace period, so that a gateway can end its streams one by one.
logging is off because the load balancer's log holds whole URLs, and so a stream's `token`.
requestPath is set because a gateway answers its default, /, with 404.
*/}}
{{- if and .Values.httpRoute.enabled .Values.httpRoute.gke }}
{{- range $role, $_ := pick (include "runfeed.roles" . | fromYaml) "core" "gateway" "serve" }}
---
apiVersion: networking.gke.io/v1
kind: GCPBackendPolicy
metadata:
  {{- include "runfeed.metadata" (list $ $role) | nindent 2 }}
spec:
  targetRef: { group: '', kind: Service, name: {{ include "runfeed.name" $ }}-{{ $role }} }
  default:
    timeoutSec: 86400
    connectionDraining: { drainingTimeoutSec: {{ include "runfeed.graceSeconds" $ }} }
    logging: { enabled: false }
---
apiVersion: networking.gke.io/v1
kind: HealthCheckPolicy
metadata:
  {{- include "runfeed.metadata" (list $ $role) | nindent 2 }}
spec:
  targetRef: { group: '', kind: Service, name: {{ include "runfeed.name" $ }}-{{ $role }} }
  default:
    config:
      type: HTTP
      httpHealthCheck: { portSpecification: USE_SERVING_PORT, requestPath: /readyz }
{{- end }}
{{- if .Values.networkPolicy.enabled }}
{{- /* Google's load balancer and its health checks reach pods directly, from these ranges. */}}
---
{{ include "runfeed.policy" (list . "gke" "Ingress" (list "core" "gateway")) }}
  ingress:
    - from:
        - ipBlock: { cidr: 35.191.0.0/16 }
        - ipBlock: { cidr: 130.211.0.0/22 }
      ports:
        - port: http
{{- end }}
{{- end }}
