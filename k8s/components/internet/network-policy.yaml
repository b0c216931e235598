# Lets the workers reach public endpoints. Add each range of RUNFEED_WEBHOOK_ALLOW_CIDRS, a private S3, and any other port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: runfeed-internet
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: runfeed, app.kubernetes.io/component: worker }
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock: { cidr: '2000::/3' }
      ports:
        - port: 80
        - port: 443
