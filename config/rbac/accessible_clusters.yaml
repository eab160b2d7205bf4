# The gateway shows each caller only the clusters that they may enter.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleetauth-accessible-clusters
rules:
- apiGroups: [proxy.fleetauth.io]
  resources: [accessibleclusters]
  verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetauth-accessible-clusters
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetauth-accessible-clusters
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
