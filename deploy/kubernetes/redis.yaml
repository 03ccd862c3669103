# Only a cache: nothing is saved, and the replicas work without it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ngramd-redis
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ngramd-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ngramd-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7-alpine
          args: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lfu]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 100m, memory: 384Mi}
            limits: {memory: 384Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: ngramd-redis
spec:
  selector: {app.kubernetes.io/name: ngramd-redis}
  ports:
    - {name: redis, port: 6379}
---
# It has no password, so only the replicas may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ngramd-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: ngramd-redis}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: ngramd}
