# An RBAC grant lets the group into a member. What the group may do inside is the member's RBAC.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: enter-example}
rules:
- apiGroups: [proxy.fleetauth.io]
  resources: [clusters/proxy]
  resourceNames: [example]
  verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: enter-example}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: enter-example}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: dev}
