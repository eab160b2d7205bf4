{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-request-locks
  namespace: {{ .Release.Namespace | quote }}
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject == null || (object.spec != oldObject.spec && object.spec.requester
      != request.userInfo.username)
    name: asks-or-answers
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
    kind: Lock
  validations:
  - expression: 'params.?status.?expiredGeneration.orValue(0) == params.metadata.generation
      || (has(params.spec.clusterNames) && !(object.spec.cluster in params.spec.clusterNames))
      || !params.spec.subjects.exists(s, s.kind == ''Group'' ? s.name in request.userInfo.groups
      : request.userInfo.username == (s.kind == ''User'' ? s.name : ''system:serviceaccount:''
      + s.namespace + '':'' + s.name))'
    messageExpression: '''you are locked out by the Lock '' + params.metadata.name
      + '': '' + params.spec.reason'
    reason: Forbidden
