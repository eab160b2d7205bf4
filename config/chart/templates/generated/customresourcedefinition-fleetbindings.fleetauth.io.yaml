{{- /* Generated from config/default by make generate. Do not edit. */ -}}
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/name: fleetauth
  name: fleetbindings.fleetauth.io
spec:
  group: fleetauth.io
  names:
    categories:
    - fleetauth
    kind: FleetBinding
    listKind: FleetBindingList
    plural: fleetbindings
    shortNames:
    - fb
    singular: fleetbinding
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.clustersMatched
      name: Matched
      type: integer
    - jsonPath: .status.clustersSynced
      name: Synced
      type: integer
    - jsonPath: .status.subjects
      name: Subjects
      type: string
    - jsonPath: .status.roles
      name: Roles
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: FleetBinding binds roles to subjects in many members.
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
            description: FleetBindingSpec says who may do what, where, until when.
            properties:
              allClusters:
                description: AllClusters picks every Cluster, those that join later
                  too.
                type: boolean
              clusterNames:
                description: ClusterNames picks Clusters by name.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                minItems: 1
                type: array
              clusterSelector:
                description: ClusterSelector picks Clusters by label.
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
              expiresAt:
                description: ExpiresAt is when the access ends, such as "2027-01-31T18:00:00Z".
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              includeHub:
                description: |-
                  IncludeHub lets allClusters or clusterSelector pick the hub, if that is its own member. The hub
                  holds every member's tokens, so hub subjects otherwise reach it only through clusterNames.
                type: boolean
              roles:
                description: Roles are the rights to bind in each member. At least
                  one is needed.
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
              subjects:
                description: Subjects get the roles.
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
                maxItems: 1000
                minItems: 1
                type: array
              subjectsFrom:
                default: Hub
                description: |-
                  SubjectsFrom says whether the subjects are hub identities, who enter through the gateway, or
                  the member's own.
                enum:
                - Hub
                - Member
                type: string
            required:
            - subjects
            type: object
            x-kubernetes-validations:
            - message: 'write exactly one of clusterSelector, clusterNames and allClusters:
                true'
              rule: '[has(self.clusterSelector), has(self.clusterNames), has(self.allClusters)
                && self.allClusters].exists_one(x, x)'
            - message: 'write at least one entry in roles, such as {clusterRole: view,
                clusterWide: true}'
              rule: has(self.roles) && self.roles.size() > 0
            - message: 'names that begin with system: or fleetauth: are reserved on
                the hub; for a member''s own identity write subjectsFrom: Member'
              rule: 'self.subjectsFrom == ''Member'' || self.subjects.all(s, s.kind
                == ''ServiceAccount'' || !(s.name.startsWith(''system:'') || s.name.startsWith(''fleetauth:''))
                || s.name.startsWith(s.kind == ''User'' ? ''system:serviceaccount:''
                : ''system:serviceaccounts:''))'
            - message: 'ServiceAccounts of kube-system are reserved on the hub; for
                a member''s own account write subjectsFrom: Member'
              rule: self.subjectsFrom == 'Member' || self.subjects.all(s, !(has(s.__namespace__)
                && s.__namespace__ == 'kube-system') && !s.name.startsWith('system:serviceaccount:kube-system:')
                && s.name != 'system:serviceaccounts:kube-system')
            - message: 'fleetauth''s own accounts are reserved on the hub; for a member''s
                own account write subjectsFrom: Member'
              rule: self.subjectsFrom == 'Member' || self.subjects.all(s, !has(s.__namespace__)
                || !(s.name in ['fleetauth-manager', 'fleetauth-impersonator'] ||
                (s.name == 'fleetauth' && s.__namespace__ == 'fleetauth-system')))
          status:
            description: FleetBindingStatus says how far a FleetBinding has been applied.
            properties:
              clustersDigest:
                description: |-
                  ClustersDigest is a digest of the names of the Clusters that should hold its bindings. A new
                  leader tells by it whether a removal has become due that this status does not list.
                type: string
              clustersMatched:
                description: ClustersMatched counts the Clusters that the spec reaches.
                type: integer
              clustersSynced:
                description: ClustersSynced counts those in which every role is bound.
                type: integer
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
              failures:
                description: Failures lists the first 32 failures.
                items:
                  description: BindingFailure is one thing that keeps a FleetBinding
                    from applying in full.
                  properties:
                    cluster:
                      description: Cluster is where it failed; absent for the hub.
                      type: string
                    message:
                      description: Message names what failed and what to do.
                      type: string
                    reason:
                      description: Reason is the kind of failure.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              roles:
                description: Roles names the first roles and their scopes, for `kubectl
                  get`.
                type: string
              skippedHub:
                description: SkippedHub names the Cluster that matches, but is left
                  out because it is the hub.
                type: string
              subjects:
                description: Subjects names the first subjects, for `kubectl get`.
                type: string
              unconfirmedRemovals:
                description: |-
                  UnconfirmedRemovals names the Clusters that the spec no longer reaches, and whose members have
                  not confirmed that its bindings are gone.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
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
