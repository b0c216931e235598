# Generated from k8s/chart by `npm run manifests`, which overwrites any edit.
apiVersion: v1
kind: Service
metadata: { name: redis }
spec:
  selector: { app.kubernetes.io/name: redis }
  ports: [{ name: redis, port: 6379 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: redis }
spec:
  strategy: { type: Recreate }
  selector: { matchLabels: { app.kubernetes.io/name: redis } }
  template:
    metadata: { labels: { app.kubernetes.io/name: redis } }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          ports: [{ name: redis, containerPort: 6379 }]
          resources: { limits: { memory: 1Gi }, requests: { cpu: 100m, memory: 256Mi } }
          image: redis:7.4-alpine
          args:
            - --save
            - ''
            - --maxmemory
            - 512mb
            - --maxmemory-policy
            - noeviction
            - --requirepass
            - $(PASSWORD)
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: store-password, key: password } }
          readinessProbe: { tcpSocket: { port: redis }, periodSeconds: 5 }
