# Writing a FleetBinding or an AccessPolicy for a cluster is being its admin, so it needs the verb
# `grant` on every cluster that the old or the new spec reaches.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fleetauth-fleetbinding-grant
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [fleetauth.io]
      apiVersions: ["*"]
      resources: [fleetbindings, accesspolicies]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  # An owner that does not exist would have the garbage collector delete the object.
  - name: spec-or-owners-change
    expression: >-
      object == null || oldObject == null || object.spec != oldObject.spec ||
      object.metadata.?ownerReferences.orValue([]) != oldObject.metadata.?ownerReferences.orValue([])
  # A FleetBinding must not outlive an owner that it was given.
  - name: not-garbage-collection
    expression: >-
      oldObject == null || (object != null && object.spec != oldObject.spec) || !(request.userInfo.username in
      ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'])
  variables:
  - name: clusters
    expression: authorizer.group('fleetauth.io').resource('clusters')
  - name: everywhere
    expression: variables.clusters.check('grant').allowed()
  - name: new
    expression: "object == null ? [] : object.spec.?clusterNames.orValue([])"
  - name: old
    expression: "oldObject == null ? [] : oldObject.spec.?clusterNames.orValue([])"
  - name: names
    expression: variables.new + variables.old
  # One validation for each name, because an expression can afford only two authorizer checks.
  validations:
  - reason: Forbidden
    expression: >-
      variables.everywhere ||
      ((object == null || (size(variables.new) > 0 && size(variables.new) <= 8)) &&
      (oldObject == null || (size(variables.old) > 0 && size(variables.old) <= 8)))
    message: >-
      clusterSelector, allClusters and more than 8 clusterNames, in the old spec or the new,
      need the verb grant on all clusters.fleetauth.io
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 0 || variables.clusters.name(variables.names[0]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[0]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 1 || variables.clusters.name(variables.names[1]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[1]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 2 || variables.clusters.name(variables.names[2]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[2]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 3 || variables.clusters.name(variables.names[3]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[3]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 4 || variables.clusters.name(variables.names[4]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[4]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 5 || variables.clusters.name(variables.names[5]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[5]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 6 || variables.clusters.name(variables.names[6]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[6]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 7 || variables.clusters.name(variables.names[7]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[7]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 8 || variables.clusters.name(variables.names[8]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[8]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 9 || variables.clusters.name(variables.names[9]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[9]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 10 || variables.clusters.name(variables.names[10]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[10]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 11 || variables.clusters.name(variables.names[11]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[11]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 12 || variables.clusters.name(variables.names[12]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[12]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 13 || variables.clusters.name(variables.names[13]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[13]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 14 || variables.clusters.name(variables.names[14]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[14]"
  - reason: Forbidden
    expression: variables.everywhere || size(variables.names) <= 15 || variables.clusters.name(variables.names[15]).check('grant').allowed()
    messageExpression: "'you need the verb grant on clusters.fleetauth.io named ' + variables.names[15]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fleetauth-fleetbinding-grant
spec:
  policyName: fleetauth-fleetbinding-grant
  validationActions: [Deny]
