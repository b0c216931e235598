# Lets workers reach webhooks and S3, and cores and gateways reach identity providers and their keys.
# Add each range of RUNFEED_WEBHOOK_ALLOW_CIDRS, a private S3, and any other port to the NetworkPolicy runfeed-internet.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
