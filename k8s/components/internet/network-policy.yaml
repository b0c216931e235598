# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-internet }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [core, gateway, worker] }
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - { ipBlock: { cidr: 2000::/3 } }
      ports: [{ port: 80 }, { port: 443 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: runfeed-pod-identity }
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed }
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: In, values: [worker] }
  policyTypes: [Egress]
  egress:
    - to:
        - { ipBlock: { cidr: 169.254.170.23/32 } }
        - { ipBlock: { cidr: fd00:ec2::23/128 } }
      ports: [{ port: 80 }]
