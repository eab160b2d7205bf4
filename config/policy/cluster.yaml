# A Cluster's spec sends two tokens to a server, and its labels hand out access. So only those who
# already control both Secrets, before and after the change, may write either.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-cluster-secrets
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [clusters]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: spec-or-labels-change
    expression: >-
      oldObject == null || object.spec != oldObject.spec ||
      object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
  variables:
  - name: secrets
    expression: authorizer.group('').resource('secrets')
  - name: refs
    expression: >-
      [object, oldObject == null ? object : oldObject].map(o, [o.spec.secretRef, o.spec.impersonatorSecretRef])
  # One validation for each Secret, because an expression can afford only two authorizer checks.
  validations:
  - reason: Forbidden
    expression: >-
      ['get', 'update'].all(verb, variables.secrets.namespace(variables.refs[0][0].namespace).name(variables.refs[0][0].name).check(verb).allowed())
    messageExpression: >-
      'to write this Cluster you need get and update on Secret ' + variables.refs[0][0].namespace + '/' + variables.refs[0][0].name
  - reason: Forbidden
    expression: >-
      ['get', 'update'].all(verb, variables.secrets.namespace(variables.refs[0][1].namespace).name(variables.refs[0][1].name).check(verb).allowed())
    messageExpression: >-
      'to write this Cluster you need get and update on Secret ' + variables.refs[0][1].namespace + '/' + variables.refs[0][1].name
  - reason: Forbidden
    expression: >-
      variables.refs[1][0] == variables.refs[0][0] ||
      ['get', 'update'].all(verb, variables.secrets.namespace(variables.refs[1][0].namespace).name(variables.refs[1][0].name).check(verb).allowed())
    messageExpression: >-
      'to write this Cluster you need get and update on Secret ' + variables.refs[1][0].namespace + '/' + variables.refs[1][0].name
  - reason: Forbidden
    expression: >-
      variables.refs[1][1] == variables.refs[0][1] ||
      ['get', 'update'].all(verb, variables.secrets.namespace(variables.refs[1][1].namespace).name(variables.refs[1][1].name).check(verb).allowed())
    messageExpression: >-
      'to write this Cluster you need get and update on Secret ' + variables.refs[1][1].namespace + '/' + variables.refs[1][1].name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-cluster-secrets
spec:
  policyName: fleetauth-cluster-secrets
  validationActions: [Deny]
