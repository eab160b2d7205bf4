{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/name: fleetauth
  name: accessrequests.fleetauth.io
spec:
  group: fleetauth.io
  names:
    categories:
    - fleetauth
    kind: AccessRequest
    listKind: AccessRequestList
    plural: accessrequests
    singular: accessrequest
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .spec.requester
      name: Requester
      type: string
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
    - jsonPath: .status.startedAt
      name: Started
      type: string
    - jsonPath: .status.endedAt
      name: Ended
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AccessRequest asks for an AccessPolicy's roles in one member,
          for its author alone.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AccessRequestSpec is what was asked, and what people have
              answered. Only an answer can be added later.
            properties:
              approvals:
                description: Approvals are added one at a time, each by its approver.
                items:
                  description: Approval is one person's consent.
                  properties:
                    approver:
                      description: Approver is the hub user name of whoever adds the
                        approval.
                      maxLength: 512
                      type: string
                    duration:
                      description: Duration shortens the access.
                      maxLength: 24
                      type: string
                      x-kubernetes-validations:
                      - message: write a time above zero in hours, minutes and seconds,
                          such as 1h30m
                        rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$')
                          && self.matches('[1-9]')
                  required:
                  - approver
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - approver
                x-kubernetes-list-type: map
              cluster:
                description: Cluster names the one Cluster to enter.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              denial:
                description: Denial ends a pending request.
                properties:
                  approver:
                    description: Approver is the hub user name of whoever adds the
                      denial.
                    maxLength: 512
                    type: string
                  reason:
                    description: Reason is shown to the requester.
                    maxLength: 512
                    type: string
                    x-kubernetes-validations:
                    - message: write a reason, on one line
                      rule: self.matches('^\\P{Cc}*$') && self.trim().size() > 0
                required:
                - approver
                - reason
                type: object
              duration:
                description: Duration counts from the last approval.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write a time above zero in hours, minutes and seconds,
                    such as 1h30m
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$')
                    && self.matches('[1-9]')
              policy:
                description: Policy names the AccessPolicy.
                maxLength: 63
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              policyGeneration:
                default: 1
                description: PolicyGeneration is the policy's metadata.generation.
                  The request holds for that version alone.
                format: int64
                type: integer
              reason:
                description: Reason is shown to the approvers, and stays in the record.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: write a reason, on one line
                  rule: self.matches('^\\P{Cc}*$') && self.trim().size() > 0
              requester:
                description: Requester is the hub user name of whoever creates the
                  request.
                maxLength: 512
                type: string
              revokedBy:
                description: 'RevokedBy ends the request. It is the hub user name
                  of whoever sets it: the requester or an approver.'
                maxLength: 512
                minLength: 1
                type: string
            required:
            - cluster
            - duration
            - policy
            - reason
            - requester
            type: object
          status:
            description: AccessRequestStatus is the record of what a request gave,
              and when.
            properties:
              conditions:
                description: Conditions holds, while the request is Active, the condition
                  Ready of its FleetBinding.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endedAt:
                description: EndedAt is when the request ended.
                format: date-time
                type: string
              expiresAt:
                description: ExpiresAt is when the access is to end.
                format: date-time
                type: string
              fleetBinding:
                description: FleetBinding names the FleetBinding that was written
                  for the request.
                type: string
              message:
                description: Message says what the request waits for, or why it ended.
                type: string
              phase:
                description: Phase is absent until the operator has seen the request.
                enum:
                - Pending
                - Active
                - Denied
                - Revoked
                - Expired
                type: string
              policyUID:
                description: PolicyUID tells the policy from a later one of the same
                  name.
                type: string
              roles:
                description: Roles are the policy's, as they were when the request
                  was made.
                items:
                  description: RoleGrant is one set of rights and where in a member
                    it applies.
                  properties:
                    clusterRole:
                      description: ClusterRole names a ClusterRole of the member.
                      maxLength: 253
                      pattern: ^[^/%]+$
                      type: string
                    clusterWide:
                      description: ClusterWide binds the rights in the whole member.
                      type: boolean
                    namespaceSelector:
                      description: |-
                        NamespaceSelector picks namespaces of the member by label. It never matches kube-system or a
                        namespace that holds one of fleetauth's accounts.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations:
                      - message: 'an empty selector is refused: write matchLabels
                          or matchExpressions, or clusterWide: true'
                        rule: (has(self.matchLabels) && self.matchLabels.size() >
                          0) || (has(self.matchExpressions) && self.matchExpressions.size()
                          > 0)
                    namespaces:
                      description: Namespaces of the member in which to bind the rights.
                        They are never created.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 1000
                      minItems: 1
                      type: array
                    preset:
                      description: Preset names a ready-made set of rights. It takes
                        no scope.
                      enum:
                      - auth-delegator
                      - extension-apiserver
                      - metrics-reader
                      - auditor
                      type: string
                    role:
                      description: Role names a Role in each of the namespaces.
                      maxLength: 253
                      pattern: ^[^/%]+$
                      type: string
                    rules:
                      description: Rules are written to the member as a ClusterRole.
                      items:
                        description: PolicyRule is a rule, as in a ClusterRole.
                        properties:
                          apiGroups:
                            description: APIGroups of the resources; "" is the core
                              group.
                            items:
                              type: string
                            minItems: 1
                            type: array
                          nonResourceURLs:
                            description: NonResourceURLs that the rule covers. They
                              need clusterWide.
                            items:
                              type: string
                            minItems: 1
                            type: array
                          resourceNames:
                            description: ResourceNames narrows the rule to these objects.
                            items:
                              type: string
                            minItems: 1
                            type: array
                          resources:
                            description: Resources that the rule covers.
                            items:
                              type: string
                            minItems: 1
                            type: array
                          verbs:
                            description: Verbs that the rule allows.
                            items:
                              type: string
                            minItems: 1
                            type: array
                        required:
                        - verbs
                        type: object
                        x-kubernetes-validations:
                        - message: write either apiGroups and resources, or nonResourceURLs
                          rule: 'has(self.nonResourceURLs) ? !has(self.apiGroups)
                            && !has(self.resources) && !has(self.resourceNames) :
                            has(self.apiGroups) && has(self.resources)'
                      maxItems: 128
                      minItems: 1
                      type: array
                  type: object
                  x-kubernetes-validations:
                  - message: write exactly one of clusterRole, role, rules and preset
                    rule: '[has(self.clusterRole), has(self.role), has(self.rules),
                      has(self.preset)].exists_one(x, x)'
                  - message: 'write one scope: either clusterWide: true, or namespaces
                      and/or namespaceSelector'
                    rule: has(self.preset) || (has(self.clusterWide) && self.clusterWide)
                      != (has(self.namespaces) || has(self.namespaceSelector))
                  - message: 'a preset takes no scope: remove clusterWide, namespaces
                      and namespaceSelector'
                    rule: '!has(self.preset) || !(has(self.clusterWide) || has(self.namespaces)
                      || has(self.namespaceSelector))'
                  - message: 'a role lives in a namespace: write namespaces or namespaceSelector,
                      or use clusterRole'
                    rule: '!has(self.role) || !has(self.clusterWide) || !self.clusterWide'
                  - message: 'nonResourceURLs have no namespace: write clusterWide:
                      true'
                    rule: '!has(self.rules) || (has(self.clusterWide) && self.clusterWide)
                      || self.rules.all(r, !has(r.nonResourceURLs))'
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              startedAt:
                description: StartedAt is when the access began.
                format: date-time
                type: string
            type: object
            x-kubernetes-validations:
            - message: a request never goes back to an earlier phase
              rule: '!has(oldSelf.phase) || oldSelf.phase == ''Pending'' || has(self.phase)
                && (self.phase == oldSelf.phase || oldSelf.phase == ''Active'' &&
                self.phase in [''Revoked'', ''Expired''])'
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 55 characters
          rule: self.metadata.name.size() <= 55
    served: true
    storage: true
    subresources:
      status: {}
