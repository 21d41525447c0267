apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: archive
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
