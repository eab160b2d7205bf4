# On a hub that is its own member, config/member's namespace also holds the other members' tokens.
# This keeps a delete or a prune of that kustomization from taking them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-members-namespace
spec:
  # It fails only without the CRD, and then there is no Cluster to protect.
  failurePolicy: Ignore
  paramKind:
    apiVersion: fleetauth.io/v1alpha1
    kind: Cluster
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [namespaces]
      resourceNames: [fleetauth-members]
      operations: [DELETE]
  validations:
  - reason: Forbidden
    expression: >-
      ![params.spec.secretRef, params.spec.impersonatorSecretRef].exists(ref, ref.namespace == oldObject.metadata.name)
    messageExpression: >-
      'it holds the tokens of the Cluster ' + params.metadata.name + '; unjoin that first'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-members-namespace
spec:
  policyName: fleetauth-members-namespace
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
