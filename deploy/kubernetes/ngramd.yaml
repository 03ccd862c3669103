apiVersion: apps/v1
kind: Deployment
metadata:
  name: ngramd
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: ngramd}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ngramd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45 # the drain, and 30 s for requests in flight
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ngramd
          image: ngramd
          envFrom:
            - configMapRef: {name: ngramd-settings}
          env:
            - name: NGRAMD_API_KEYS
              valueFrom:
                secretKeyRef: {name: ngramd-keys, key: keys}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: # the whole file is read once, for its checksum
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 4
            timeoutSeconds: 4
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: # for a model of 500 MB; docs/operations.md has the sizing
            requests: {cpu: "2", memory: 1500Mi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: ngramd-models, readOnly: true}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ngramd-models
spec:
  # One job writes the models, and every replica reads them. Such a volume is usually NFS, so
  # replace a model only with swap-model.sh, which the image contains.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: ngramd
spec:
  selector: {app.kubernetes.io/name: ngramd}
  ports:
    - {name: http, port: 80, targetPort: http}
