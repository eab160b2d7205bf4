{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-auth-delegator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:auth-delegator
subjects:
- kind: ServiceAccount
  name: fleetauth
  namespace: {{ .Release.Namespace | quote }}
