{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-request-policy
  namespace: {{ .Release.Namespace | quote }}
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: params.metadata.name == object.spec.policy
    name: its-policy
  - expression: oldObject == null || object.spec.?approvals.orValue([]) != oldObject.spec.?approvals.orValue([])
    name: asks-or-approves
  matchConstraints:
    resourceRules:
    - apiGroups:
      - fleetauth.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - accessrequests
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: AccessPolicy
  validations:
  - expression: '(oldObject == null ? params.spec.requesters : params.spec.?approvers.orValue([])).exists(s,
      s.kind == ''Group'' ? s.name in request.userInfo.groups : request.userInfo.username
      == (s.kind == ''User'' ? s.name : ''system:serviceaccount:'' + s.namespace +
      '':'' + s.name))'
    messageExpression: '''no AccessPolicy '' + object.spec.policy + '' names you as
      '' + (oldObject == null ? ''a requester'' : ''an approver'')'
    reason: Forbidden
  - expression: object.spec.policyGeneration == params.metadata.generation && (oldObject
      == null || oldObject.?status.?policyUID.orValue(params.metadata.uid) == params.metadata.uid)
    messageExpression: 'oldObject == null ? ''read the AccessPolicy as it is now,
      and write spec.policyGeneration: '' + string(params.metadata.generation) : ''the
      AccessPolicy has changed since the request was made'''
    reason: Forbidden
  - expression: params.?status.?observedGeneration.orValue(0) == params.metadata.generation
    message: the operator has not seen this AccessPolicy yet; try again
    reason: Forbidden
  - expression: object.spec.cluster in params.?status.?clusters.orValue([])
    messageExpression: '''the AccessPolicy '' + params.metadata.name + '' does not
      cover the cluster '' + object.spec.cluster'
    reason: Forbidden
  - expression: duration(object.spec.duration) <= duration(params.spec.maxDuration)
    messageExpression: '''the AccessPolicy '' + params.metadata.name + '' gives access
      for at most '' + params.spec.maxDuration'
    reason: Forbidden
