---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: locks.fleetauth.io
spec:
  group: fleetauth.io
  names:
    categories:
    - fleetauth
    kind: Lock
    listKind: LockList
    plural: locks
    shortNames:
    - flock
    singular: lock
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.subjects[0].name
      name: Subject
      type: string
    - jsonPath: .spec.clusterNames
      name: Clusters
      type: string
    - jsonPath: .spec.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lock shuts subjects out of members, whatever grants they have.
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
            description: LockSpec says who is shut out, from where, why, and until
              when.
            properties:
              clusterNames:
                description: ClusterNames narrows the Lock to these Clusters. A Lock
                  with none holds everywhere.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 1000
                minItems: 1
                type: array
              expiresAt:
                description: ExpiresAt is when the Lock ends, such as "2027-01-31T18:00:00Z".
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              reason:
                description: Reason is shown to whoever is refused.
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: write a reason, on one line
                  rule: self.matches('^\\P{Cc}*$') && self.trim().size() > 0
              subjects:
                description: Subjects are hub identities. A Group locks everyone in
                  it.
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
            required:
            - reason
            - subjects
            type: object
            x-kubernetes-validations:
            - message: 'a group that begins with system: cannot be locked, except
                a namespace''s ServiceAccounts: that could leave nobody who may remove
                the Lock'
              rule: self.subjects.all(s, s.kind != 'Group' || !s.name.startsWith('system:')
                || s.name.startsWith('system:serviceaccounts:'))
            - message: 'a name that begins with fleetauth: is what a member sees;
                write the name on the hub, such as ada for fleetauth:user:ada'
              rule: self.subjects.all(s, !s.name.startsWith('fleetauth:'))
          status:
            description: LockStatus tells the hub's admission policies, which have
              no clock, that a Lock has ended.
            properties:
              expiredGeneration:
                description: ExpiredGeneration is the generation whose expiresAt has
                  passed.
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
