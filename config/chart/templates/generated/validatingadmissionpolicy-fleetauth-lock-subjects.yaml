{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-lock-subjects
  namespace: {{ .Release.Namespace | quote }}
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: oldObject.?status.?expiredGeneration.orValue(0) != oldObject.metadata.generation
    name: not-expired
  matchConstraints:
    resourceRules:
    - apiGroups:
      - fleetauth.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      - DELETE
      resources:
      - locks
      - locks/status
  validations:
  - expression: '!oldObject.spec.subjects.exists(s, s.kind == ''Group'' ? s.name in
      request.userInfo.groups : request.userInfo.username == (s.kind == ''User'' ?
      s.name : ''system:serviceaccount:'' + s.namespace + '':'' + s.name))'
    message: this Lock names you or one of your groups, so only someone else may change
      or delete it
    reason: Forbidden
