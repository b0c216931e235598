# For ingress-nginx, add this file to your own values with -f. docs/deploy/proxies.md has the rest.
ingress:
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: 'off'
    nginx.ingress.kubernetes.io/proxy-read-timeout: '3600'
    nginx.ingress.kubernetes.io/proxy-send-timeout: '3600'
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    # The access log holds the query string, and so a stream's `token`. So does the error log, unless the controller's
    # ConfigMap has `error-log-level: crit`.
    nginx.ingress.kubernetes.io/enable-access-log: 'false'
