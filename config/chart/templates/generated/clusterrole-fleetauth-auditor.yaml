{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-auditor
rules:
- apiGroups:
  - fleetauth.io
  resources:
  - clusters
  - fleetbindings
  - locks
  - accesspolicies
  - accessrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  - clusterrolebindings
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apiregistration.k8s.io
  resourceNames:
  - v1.proxy.fleetauth.io
  resources:
  - apiservices
  verbs:
  - get
