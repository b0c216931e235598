# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: runfeed
  annotations:
    nginx.ingress.kubernetes.io/enable-access-log: 'false'
    nginx.ingress.kubernetes.io/proxy-body-size: 8m
    nginx.ingress.kubernetes.io/proxy-buffering: 'off'
    nginx.ingress.kubernetes.io/proxy-read-timeout: '3600'
    nginx.ingress.kubernetes.io/proxy-send-timeout: '3600'
spec:
  tls:
    - { hosts: [runfeed.example.com], secretName: runfeed-tls }
  rules:
    - host: runfeed.example.com
      http:
        paths:
          - path: /events
            pathType: Prefix
            backend:
              service: { name: runfeed-gateway, port: { name: http } }
          - path: /
            pathType: Prefix
            backend:
              service: { name: runfeed-core, port: { name: http } }
