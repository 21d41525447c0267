# Workers share the namespaces by lease, so any number may run.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  # An old worker cannot fold into the views that a new one has rebuilt.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: twiceshy-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: twiceshy-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: twiceshy
          args: [worker, --host, 0.0.0.0, --port, "8751"]
          env:
            - name: REDIS_WORKER_PASSWORD
              valueFrom:
                secretKeyRef: {name: twiceshy, key: REDIS_WORKER_PASSWORD}
            - name: TWICESHY_URL
              value: redis://worker:$(REDIS_WORKER_PASSWORD)@redis:6379
          ports:
            - {name: probes, containerPort: 8751}
          startupProbe:
            httpGet: {path: /live, port: probes}
            periodSeconds: 2
            failureThreshold: 60
          # A restart mends neither lag nor an outage, so only readiness reflects them.
          livenessProbe:
            httpGet: {path: /live, port: probes}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /health, port: probes}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/twiceshy}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          emptyDir: {}
        - name: tmp
          emptyDir: {}
