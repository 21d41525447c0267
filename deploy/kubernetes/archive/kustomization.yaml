# A rebuild reads the archives, and any pod may do it. So they all share one folder.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - claim.yaml

patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: archive, persistentVolumeClaim: {claimName: archive}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: archive, mountPath: /var/lib/twiceshy/archive}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: TWICESHY_ARCHIVE_DAYS, value: "30"}
