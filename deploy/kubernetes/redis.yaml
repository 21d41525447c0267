apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          workingDir: /data
          command: [sh, /etc/twiceshy/redis/start.sh, --bind, "* -::*"]
          env:
            - name: REDIS_AGENT_PASSWORD
              valueFrom:
                secretKeyRef: {name: twiceshy, key: REDIS_AGENT_PASSWORD}
            - name: REDIS_WORKER_PASSWORD
              valueFrom:
                secretKeyRef: {name: twiceshy, key: REDIS_WORKER_PASSWORD}
            - name: REDIS_OPERATOR_PASSWORD
              valueFrom:
                secretKeyRef: {name: twiceshy, key: REDIS_OPERATOR_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          # While it loads its file the server accepts connections but gives no PONG, and must not be restarted.
          livenessProbe:
            tcpSocket: {port: redis}
          readinessProbe:
            exec:
              command: [sh, -c, "REDISCLI_AUTH=$REDIS_AGENT_PASSWORD redis-cli --user agent ping | grep -q PONG"]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/twiceshy/redis, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          configMap: {name: redis}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
