# Each name in an AccessRequest is that of the caller who wrote it, and what is written stays.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-request-steps
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [accessrequests]
      operations: [CREATE, UPDATE, DELETE]
  variables:
  - name: me
    expression: request.userInfo.username
  - name: creates
    expression: request.operation == 'CREATE'
  - name: updates
    expression: request.operation == 'UPDATE'
  - name: approvals
    expression: object.spec.?approvals.orValue([])
  - name: earlier
    expression: oldObject.spec.?approvals.orValue([])
  - name: added
    expression: variables.approvals.filter(a, !(a in variables.earlier))
  - name: approves
    expression: variables.updates && size(variables.added) > 0
  - name: denies
    expression: variables.updates && has(object.spec.denial) && !has(oldObject.spec.denial)
  - name: revokes
    expression: variables.updates && has(object.spec.revokedBy) && !has(oldObject.spec.revokedBy)
  - name: phase
    expression: oldObject.?status.?phase.orValue('new')
  - name: policy
    expression: authorizer.group('fleetauth.io').resource('accesspolicies').name(object.spec.policy)
  - name: admin
    expression: authorizer.group('fleetauth.io').resource('accessrequests').check('delete').allowed()
  validations:
  - reason: Forbidden
    expression: "!variables.creates || object.spec.requester == variables.me"
    messageExpression: "'a request is for its author alone: spec.requester must be ' + variables.me"
  - reason: Forbidden
    expression: "!variables.creates || (size(variables.approvals) == 0 && !has(object.spec.denial) && !has(object.spec.revokedBy))"
    message: a new request may have no approvals, denial or revokedBy
  - reason: Forbidden
    expression: "!variables.creates || variables.policy.check('request').allowed()"
    messageExpression: "'no AccessPolicy ' + object.spec.policy + ' names you as a requester'"
  - reason: Forbidden
    expression: >-
      !variables.updates || (
      object.spec.policy == oldObject.spec.policy && object.spec.policyGeneration == oldObject.spec.policyGeneration &&
      object.spec.cluster == oldObject.spec.cluster && object.spec.duration == oldObject.spec.duration &&
      object.spec.reason == oldObject.spec.reason && object.spec.requester == oldObject.spec.requester &&
      variables.earlier.all(a, a in variables.approvals) &&
      (!has(oldObject.spec.denial) || object.spec.?denial == oldObject.spec.?denial) &&
      (!has(oldObject.spec.revokedBy) || object.spec.?revokedBy == oldObject.spec.?revokedBy))
    message: a request and its answers cannot be changed; to approve, keep the earlier approvals, and to ask for something else, make another request
  - reason: Forbidden
    expression: >-
      (!variables.approves || (size(variables.added) == 1 && variables.added[0].approver == variables.me)) &&
      (!variables.denies || object.spec.denial.approver == variables.me) &&
      (!variables.revokes || object.spec.revokedBy == variables.me)
    messageExpression: "'you may answer only once, and only in your own name, ' + variables.me"
  - reason: Forbidden
    expression: "!variables.approves || object.spec.requester != variables.me"
    message: you may not approve your own request
  - reason: Forbidden
    expression: >-
      !(variables.approves || variables.denies || variables.revokes) || (!has(oldObject.spec.denial) && !has(oldObject.spec.revokedBy) &&
      (variables.phase == 'Pending' || (!variables.approves && variables.phase == 'new') ||
      (!variables.approves && !variables.denies && variables.phase == 'Active')))
    messageExpression: >-
      variables.phase == 'new' && variables.approves ? 'the operator has not seen this request yet; try again' :
      variables.phase == 'Active' && !has(oldObject.spec.revokedBy) ? 'the request is already Active, and can only be revoked' :
      'the request has ended'
  - reason: Forbidden
    expression: >-
      !(variables.approves || variables.denies || (variables.revokes && object.spec.requester != variables.me)) ||
      variables.policy.check('approve').allowed()
    messageExpression: "'no AccessPolicy ' + object.spec.policy + ' names you as an approver'"
  - reason: Forbidden
    expression: "!variables.approves || variables.added.all(a, !has(a.duration) || duration(a.duration) <= duration(object.spec.duration))"
    messageExpression: "'an approval may shorten the request, but not go beyond its ' + object.spec.duration"
  # An owner that does not exist would have the garbage collector delete the record, and a finalizer would keep it for ever.
  - reason: Forbidden
    expression: >-
      object == null || (size(object.metadata.?ownerReferences.orValue([])) == 0 &&
      object.metadata.?finalizers.orValue([]).all(f, variables.updates && f in oldObject.metadata.?finalizers.orValue([])))
    message: a request may have no owner and no finalizer
  - reason: Forbidden
    expression: >-
      !variables.updates || variables.approves || variables.denies || variables.revokes || object.spec.requester == variables.me || variables.admin
    message: this request is someone else's
  - reason: Forbidden
    expression: object != null || oldObject.spec.requester != variables.me
    message: a request is a record, which its author may not delete; to end it, revoke it
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-request-steps
spec:
  policyName: fleetauth-request-steps
  validationActions: [Deny]
---
# A request and each approval keep to the AccessPolicy as it was when the request was made. The
# subjects are checked here too, because a hub admin holds every verb without being named.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-request-policy
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: AccessPolicy
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [accessrequests]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: its-policy
    expression: params.metadata.name == object.spec.policy
  - name: asks-or-approves
    expression: oldObject == null || object.spec.?approvals.orValue([]) != oldObject.spec.?approvals.orValue([])
  validations:
  - reason: Forbidden
    expression: >-
      (oldObject == null ? params.spec.requesters : params.spec.?approvers.orValue([])).exists(s, s.kind == 'Group' ? s.name in request.userInfo.groups :
      request.userInfo.username == (s.kind == 'User' ? s.name : 'system:serviceaccount:' + s.namespace + ':' + s.name))
    messageExpression: "'no AccessPolicy ' + object.spec.policy + ' names you as ' + (oldObject == null ? 'a requester' : 'an approver')"
  - reason: Forbidden
    expression: >-
      object.spec.policyGeneration == params.metadata.generation &&
      (oldObject == null || oldObject.?status.?policyUID.orValue(params.metadata.uid) == params.metadata.uid)
    messageExpression: >-
      oldObject == null ? 'read the AccessPolicy as it is now, and write spec.policyGeneration: ' + string(params.metadata.generation) :
      'the AccessPolicy has changed since the request was made'
  - reason: Forbidden
    expression: params.?status.?observedGeneration.orValue(0) == params.metadata.generation
    message: the operator has not seen this AccessPolicy yet; try again
  - reason: Forbidden
    expression: object.spec.cluster in params.?status.?clusters.orValue([])
    messageExpression: "'the AccessPolicy ' + params.metadata.name + ' does not cover the cluster ' + object.spec.cluster"
  - reason: Forbidden
    expression: duration(object.spec.duration) <= duration(params.spec.maxDuration)
    messageExpression: "'the AccessPolicy ' + params.metadata.name + ' gives access for at most ' + params.spec.maxDuration"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-request-policy
spec:
  policyName: fleetauth-request-policy
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
