# Enough for who-can, access and report on the hub. In members they take the preset auditor.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetauth-auditor
rules:
- apiGroups: [fleetauth.io]
  resources: [clusters, fleetbindings, locks, accesspolicies, accessrequests]
  verbs: [get, list, watch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles, clusterrolebindings]
  verbs: [get, list, watch]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  resourceNames: [v1.proxy.fleetauth.io]
  verbs: [get]
