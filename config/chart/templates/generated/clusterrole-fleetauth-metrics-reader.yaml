{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-metrics-reader
rules:
- nonResourceURLs:
  - /metrics
  verbs:
  - get
