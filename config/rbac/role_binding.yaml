apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleetauth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleetauth
subjects:
- kind: ServiceAccount
  name: fleetauth
  namespace: fleetauth-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleetauth
  namespace: fleetauth-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleetauth
subjects:
- kind: ServiceAccount
  name: fleetauth
  namespace: fleetauth-system
