{{- /*
Without the operator, nothing removes the RBAC in a member. So uninstalling begins by creating a
ConfigMap, which the hub refuses while any Cluster exists. Unlike a Job, this needs no image and no
rights, and works while the operator is down.
*/ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: fleetauth-uninstall-guard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    app.kubernetes.io/name: fleetauth
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-uninstall-guard
  labels:
    app.kubernetes.io/name: fleetauth
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: Cluster
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [configmaps]
      resourceNames: [fleetauth-uninstall-guard]
      operations: [CREATE]
  validations:
  - reason: Forbidden
    expression: params == null
    messageExpression: >-
      'Cluster ' + params.metadata.name + ' is still joined: run kubectl fleetauth unjoin first, ' +
      'or uninstall with --no-hooks to leave its RBAC in the member'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-uninstall-guard
  labels:
    app.kubernetes.io/name: fleetauth
spec:
  policyName: fleetauth-uninstall-guard
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
