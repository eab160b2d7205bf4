# Whoever a Lock names may not change or remove it, whatever RBAC lets them do.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-lock-subjects
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [locks, locks/status]
      operations: [UPDATE, DELETE]
  matchConditions:
  - name: not-expired
    expression: oldObject.?status.?expiredGeneration.orValue(0) != oldObject.metadata.generation
  validations:
  - reason: Forbidden
    expression: >-
      !oldObject.spec.subjects.exists(s, s.kind == 'Group' ? s.name in request.userInfo.groups :
      request.userInfo.username == (s.kind == 'User' ? s.name : 'system:serviceaccount:' + s.namespace + ':' + s.name))
    message: this Lock names you or one of your groups, so only someone else may change or delete it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-lock-subjects
spec:
  policyName: fleetauth-lock-subjects
  validationActions: [Deny]
---
# Whoever is locked out of a cluster may not ask for it, or answer for it. They may still revoke their own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-request-locks
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: Lock
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [accessrequests]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: asks-or-answers
    expression: oldObject == null || (object.spec != oldObject.spec && object.spec.requester != request.userInfo.username)
  validations:
  - reason: Forbidden
    expression: >-
      params.?status.?expiredGeneration.orValue(0) == params.metadata.generation ||
      (has(params.spec.clusterNames) && !(object.spec.cluster in params.spec.clusterNames)) ||
      !params.spec.subjects.exists(s, s.kind == 'Group' ? s.name in request.userInfo.groups :
      request.userInfo.username == (s.kind == 'User' ? s.name : 'system:serviceaccount:' + s.namespace + ':' + s.name))
    messageExpression: "'you are locked out by the Lock ' + params.metadata.name + ': ' + params.spec.reason"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-request-locks
spec:
  policyName: fleetauth-request-locks
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
