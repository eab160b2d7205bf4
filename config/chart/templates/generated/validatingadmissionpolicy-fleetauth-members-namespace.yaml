{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-members-namespace
  namespace: {{ .Release.Namespace | quote }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      operations:
      - DELETE
      resourceNames:
      - fleetauth-members
      resources:
      - namespaces
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: Cluster
  validations:
  - expression: '![params.spec.secretRef, params.spec.impersonatorSecretRef].exists(ref,
      ref.namespace == oldObject.metadata.name)'
    messageExpression: '''it holds the tokens of the Cluster '' + params.metadata.name
      + ''; unjoin that first'''
    reason: Forbidden
