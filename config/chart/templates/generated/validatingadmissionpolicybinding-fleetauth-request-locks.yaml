{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetauth-request-locks
  namespace: {{ .Release.Namespace | quote }}
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fleetauth-request-locks
  validationActions:
  - Deny
