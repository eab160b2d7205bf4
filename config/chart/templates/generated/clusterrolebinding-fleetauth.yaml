{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetauth
subjects:
- kind: ServiceAccount
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
