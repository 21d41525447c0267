apiVersion: v1
kind: Namespace
metadata:
  name: twiceshy
  labels:
    pod-security.kubernetes.io/enforce: restricted
