{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-request-steps
  namespace: {{ .Release.Namespace | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - fleetauth.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - accessrequests
  validations:
  - expression: '!variables.creates || object.spec.requester == variables.me'
    messageExpression: '''a request is for its author alone: spec.requester must be
      '' + variables.me'
    reason: Forbidden
  - expression: '!variables.creates || (size(variables.approvals) == 0 && !has(object.spec.denial)
      && !has(object.spec.revokedBy))'
    message: a new request may have no approvals, denial or revokedBy
    reason: Forbidden
  - expression: '!variables.creates || variables.policy.check(''request'').allowed()'
    messageExpression: '''no AccessPolicy '' + object.spec.policy + '' names you as
      a requester'''
    reason: Forbidden
  - expression: '!variables.updates || ( object.spec.policy == oldObject.spec.policy
      && object.spec.policyGeneration == oldObject.spec.policyGeneration && object.spec.cluster
      == oldObject.spec.cluster && object.spec.duration == oldObject.spec.duration
      && object.spec.reason == oldObject.spec.reason && object.spec.requester == oldObject.spec.requester
      && variables.earlier.all(a, a in variables.approvals) && (!has(oldObject.spec.denial)
      || object.spec.?denial == oldObject.spec.?denial) && (!has(oldObject.spec.revokedBy)
      || object.spec.?revokedBy == oldObject.spec.?revokedBy))'
    message: a request and its answers cannot be changed; to approve, keep the earlier
      approvals, and to ask for something else, make another request
    reason: Forbidden
  - expression: (!variables.approves || (size(variables.added) == 1 && variables.added[0].approver
      == variables.me)) && (!variables.denies || object.spec.denial.approver == variables.me)
      && (!variables.revokes || object.spec.revokedBy == variables.me)
    messageExpression: '''you may answer only once, and only in your own name, ''
      + variables.me'
    reason: Forbidden
  - expression: '!variables.approves || object.spec.requester != variables.me'
    message: you may not approve your own request
    reason: Forbidden
  - expression: '!(variables.approves || variables.denies || variables.revokes) ||
      (!has(oldObject.spec.denial) && !has(oldObject.spec.revokedBy) && (variables.phase
      == ''Pending'' || (!variables.approves && variables.phase == ''new'') || (!variables.approves
      && !variables.denies && variables.phase == ''Active'')))'
    messageExpression: 'variables.phase == ''new'' && variables.approves ? ''the operator
      has not seen this request yet; try again'' : variables.phase == ''Active'' &&
      !has(oldObject.spec.revokedBy) ? ''the request is already Active, and can only
      be revoked'' : ''the request has ended'''
    reason: Forbidden
  - expression: '!(variables.approves || variables.denies || (variables.revokes &&
      object.spec.requester != variables.me)) || variables.policy.check(''approve'').allowed()'
    messageExpression: '''no AccessPolicy '' + object.spec.policy + '' names you as
      an approver'''
    reason: Forbidden
  - expression: '!variables.approves || variables.added.all(a, !has(a.duration) ||
      duration(a.duration) <= duration(object.spec.duration))'
    messageExpression: '''an approval may shorten the request, but not go beyond its
      '' + object.spec.duration'
    reason: Forbidden
  - expression: object == null || (size(object.metadata.?ownerReferences.orValue([]))
      == 0 && object.metadata.?finalizers.orValue([]).all(f, variables.updates &&
      f in oldObject.metadata.?finalizers.orValue([])))
    message: a request may have no owner and no finalizer
    reason: Forbidden
  - expression: '!variables.updates || variables.approves || variables.denies || variables.revokes
      || object.spec.requester == variables.me || variables.admin'
    message: this request is someone else's
    reason: Forbidden
  - expression: object != null || oldObject.spec.requester != variables.me
    message: a request is a record, which its author may not delete; to end it, revoke
      it
    reason: Forbidden
  variables:
  - expression: request.userInfo.username
    name: me
  - expression: request.operation == 'CREATE'
    name: creates
  - expression: request.operation == 'UPDATE'
    name: updates
  - expression: object.spec.?approvals.orValue([])
    name: approvals
  - expression: oldObject.spec.?approvals.orValue([])
    name: earlier
  - expression: variables.approvals.filter(a, !(a in variables.earlier))
    name: added
  - expression: variables.updates && size(variables.added) > 0
    name: approves
  - expression: variables.updates && has(object.spec.denial) && !has(oldObject.spec.denial)
    name: denies
  - expression: variables.updates && has(object.spec.revokedBy) && !has(oldObject.spec.revokedBy)
    name: revokes
  - expression: oldObject.?status.?phase.orValue('new')
    name: phase
  - expression: authorizer.group('fleetauth.io').resource('accesspolicies').name(object.spec.policy)
    name: policy
  - expression: authorizer.group('fleetauth.io').resource('accessrequests').check('delete').allowed()
    name: admin
