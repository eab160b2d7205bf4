{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleetauth
subjects:
- kind: ServiceAccount
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
