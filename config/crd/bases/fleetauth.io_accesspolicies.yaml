---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: accesspolicies.fleetauth.io
spec:
  group: fleetauth.io
  names:
    categories:
    - fleetauth
    kind: AccessPolicy
    listKind: AccessPolicyList
    plural: accesspolicies
    singular: accesspolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.approvals
      name: Approvals
      type: integer
    - jsonPath: .spec.maxDuration
      name: Longest
      type: string
    - jsonPath: .metadata.generation
      name: Generation
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AccessPolicy offers roles in members on request.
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
            description: AccessPolicySpec says who may ask for which roles, where,
              for how long, and who must agree.
            properties:
              allClusters:
                description: AllClusters picks every Cluster, those that join later
                  too.
                type: boolean
              approvals:
                default: 1
                description: Approvals is how many different people must approve.
                  With 0, a request gives access at once.
                maximum: 8
                minimum: 0
                type: integer
              approvers:
                description: Approvers may approve, deny and revoke the requests of
                  others.
                items:
                  description: Subject is a user, a group or a ServiceAccount, as
                    in a ClusterRoleBinding.
                  properties:
                    apiGroup:
                      description: APIGroup has no effect. It is accepted so that
                        subjects can be pasted from a RoleBinding.
                      enum:
                      - ""
                      - rbac.authorization.k8s.io
                      type: string
                    kind:
                      description: Kind of the subject.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: Name of the subject.
                      maxLength: 512
                      minLength: 1
                      type: string
                    namespace:
                      description: Namespace of a ServiceAccount.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: write a namespace for a ServiceAccount, and none for
                      a User or Group
                    rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                  - message: write the ServiceAccount's own name in name, and its
                      namespace in namespace
                    rule: self.kind != 'ServiceAccount' || self.name.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                maxItems: 100
                minItems: 1
                type: array
              clusterNames:
                description: ClusterNames picks them by name.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                minItems: 1
                type: array
              clusterSelector:
                description: ClusterSelector picks by label the Clusters that may
                  be asked for.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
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
                - message: 'an empty selector is refused: write matchLabels or matchExpressions,
                    or allClusters: true'
                  rule: (has(self.matchLabels) && self.matchLabels.size() > 0) ||
                    (has(self.matchExpressions) && self.matchExpressions.size() >
                    0)
              includeHub:
                description: IncludeHub lets allClusters or clusterSelector pick the
                  hub, as in a FleetBinding.
                type: boolean
              maxDuration:
                description: MaxDuration is the longest time that may be asked for.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write a time above zero in hours, minutes and seconds,
                    such as 1h30m
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$')
                    && self.matches('[1-9]')
              pendingTimeout:
                default: 24h
                description: PendingTimeout is how long a request waits for its approvals.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: write a time above zero in hours, minutes and seconds,
                    such as 1h30m
                  rule: self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$')
                    && self.matches('[1-9]')
              requesters:
                description: Requesters are the hub identities that may ask.
                items:
                  description: Subject is a user, a group or a ServiceAccount, as
                    in a ClusterRoleBinding.
                  properties:
                    apiGroup:
                      description: APIGroup has no effect. It is accepted so that
                        subjects can be pasted from a RoleBinding.
                      enum:
                      - ""
                      - rbac.authorization.k8s.io
                      type: string
                    kind:
                      description: Kind of the subject.
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      description: Name of the subject.
                      maxLength: 512
                      minLength: 1
                      type: string
                    namespace:
                      description: Namespace of a ServiceAccount.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: write a namespace for a ServiceAccount, and none for
                      a User or Group
                    rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                  - message: write the ServiceAccount's own name in name, and its
                      namespace in namespace
                    rule: self.kind != 'ServiceAccount' || self.name.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')
                maxItems: 100
                minItems: 1
                type: array
              roles:
                description: Roles are what a request gives.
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
                minItems: 1
                type: array
            required:
            - maxDuration
            - requesters
            - roles
            type: object
            x-kubernetes-validations:
            - message: 'write exactly one of clusterSelector, clusterNames and allClusters:
                true'
              rule: '[has(self.clusterSelector), has(self.clusterNames), has(self.allClusters)
                && self.allClusters].exists_one(x, x)'
            - message: 'write approvers, or approvals: 0 for access that nobody approves'
              rule: self.approvals == 0 || has(self.approvers)
          status:
            description: AccessPolicyStatus says what may be asked for now.
            properties:
              clusters:
                description: Clusters names the Clusters that the spec reaches.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: Conditions holds Ready.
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
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name may have at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
