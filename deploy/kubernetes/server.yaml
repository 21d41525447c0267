# The dashboard, the HTTP API and MCP, with a worker of its own.
apiVersion: v1
kind: Service
metadata:
  name: twiceshy
spec:
  selector: {app.kubernetes.io/name: twiceshy-server}
  ports:
    - {name: http, port: 8750}
---
# Tokens and the spool.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: home
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: twiceshy-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: twiceshy-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: twiceshy
          args: [serve, --host, 0.0.0.0]
          env:
            - name: REDIS_WORKER_PASSWORD
              valueFrom:
                secretKeyRef: {name: twiceshy, key: REDIS_WORKER_PASSWORD}
            - name: TWICESHY_URL
              value: redis://worker:$(REDIS_WORKER_PASSWORD)@redis:6379
            - name: TWICESHY_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: twiceshy, key: TWICESHY_ADMIN_TOKEN}
            # Add the name of your Ingress.
            - name: TWICESHY_ALLOWED_HOSTS
              value: twiceshy,twiceshy.twiceshy,twiceshy.twiceshy.svc,twiceshy.twiceshy.svc.cluster.local
          ports:
            - {name: http, containerPort: 8750}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 10
          # Not /health: lag or an outage would take the only server away from the agents. Alert on that instead.
          readinessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/twiceshy}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: home}
        - name: tmp
          emptyDir: {}
