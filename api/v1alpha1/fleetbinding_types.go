package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// MaxFailures bounds FleetBindingStatus.Failures.
const MaxFailures = 32

// SubjectSource says whose identities a FleetBinding's subjects are.
// +kubebuilder:validation:Enum=Hub;Member
type SubjectSource string

// The sources of subjects.
const (
	SubjectsFromHub    SubjectSource = "Hub"
	SubjectsFromMember SubjectSource = "Member"
)

// Preset names a ready-made set of rights.
// +kubebuilder:validation:Enum=auth-delegator;extension-apiserver;metrics-reader;auditor
type Preset string

// The presets.
const (
	PresetAuthDelegator      Preset = "auth-delegator"
	PresetExtensionAPIServer Preset = "extension-apiserver"
	PresetMetricsReader      Preset = "metrics-reader"
	PresetAuditor            Preset = "auditor"
)

// Subject is a user, a group or a ServiceAccount, as in a ClusterRoleBinding.
// +kubebuilder:validation:XValidation:rule="(self.kind == 'ServiceAccount') == has(self.__namespace__)",message="write a namespace for a ServiceAccount, and none for a User or Group"
// +kubebuilder:validation:XValidation:rule="self.kind != 'ServiceAccount' || self.name.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",message="write the ServiceAccount's own name in name, and its namespace in namespace"
type Subject struct {
	// Kind of the subject.
	// +kubebuilder:validation:Enum=User;Group;ServiceAccount
	Kind string `json:"kind"`

	// Name of the subject.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	Name string `json:"name"`

	// Namespace of a ServiceAccount.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespace string `json:"namespace,omitempty"`

	// APIGroup has no effect. It is accepted so that subjects can be pasted from a RoleBinding.
	// +kubebuilder:validation:Enum="";rbac.authorization.k8s.io
	// +optional
	APIGroup string `json:"apiGroup,omitempty"`
}

// PolicyRule is a rule, as in a ClusterRole.
// +kubebuilder:validation:XValidation:rule="has(self.nonResourceURLs) ? !has(self.apiGroups) && !has(self.resources) && !has(self.resourceNames) : has(self.apiGroups) && has(self.resources)",message="write either apiGroups and resources, or nonResourceURLs"
type PolicyRule struct {
	// Verbs that the rule allows.
	// +kubebuilder:validation:MinItems=1
	Verbs []string `json:"verbs"`
	// APIGroups of the resources; "" is the core group.
	// +kubebuilder:validation:MinItems=1
	// +optional
	APIGroups []string `json:"apiGroups,omitempty"`
	// Resources that the rule covers.
	// +kubebuilder:validation:MinItems=1
	// +optional
	Resources []string `json:"resources,omitempty"`
	// ResourceNames narrows the rule to these objects.
	// +kubebuilder:validation:MinItems=1
	// +optional
	ResourceNames []string `json:"resourceNames,omitempty"`
	// NonResourceURLs that the rule covers. They need clusterWide.
	// +kubebuilder:validation:MinItems=1
	// +optional
	NonResourceURLs []string `json:"nonResourceURLs,omitempty"`
}

// RoleGrant is one set of rights and where in a member it applies.
// +kubebuilder:validation:XValidation:rule="[has(self.clusterRole), has(self.role), has(self.rules), has(self.preset)].exists_one(x, x)",message="write exactly one of clusterRole, role, rules and preset"
// +kubebuilder:validation:XValidation:rule="has(self.preset) || (has(self.clusterWide) && self.clusterWide) != (has(self.namespaces) || has(self.namespaceSelector))",message="write one scope: either clusterWide: true, or namespaces and/or namespaceSelector"
// +kubebuilder:validation:XValidation:rule="!has(self.preset) || !(has(self.clusterWide) || has(self.namespaces) || has(self.namespaceSelector))",message="a preset takes no scope: remove clusterWide, namespaces and namespaceSelector"
// +kubebuilder:validation:XValidation:rule="!has(self.role) || !has(self.clusterWide) || !self.clusterWide",message="a role lives in a namespace: write namespaces or namespaceSelector, or use clusterRole"
// +kubebuilder:validation:XValidation:rule="!has(self.rules) || (has(self.clusterWide) && self.clusterWide) || self.rules.all(r, !has(r.nonResourceURLs))",message="nonResourceURLs have no namespace: write clusterWide: true"
type RoleGrant struct {
	// ClusterRole names a ClusterRole of the member.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[^/%]+$`
	// +optional
	ClusterRole string `json:"clusterRole,omitempty"`

	// Role names a Role in each of the namespaces.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[^/%]+$`
	// +optional
	Role string `json:"role,omitempty"`

	// Rules are written to the member as a ClusterRole.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=128
	// +optional
	Rules []PolicyRule `json:"rules,omitempty"`

	// Preset names a ready-made set of rights. It takes no scope.
	// +optional
	Preset Preset `json:"preset,omitempty"`

	// ClusterWide binds the rights in the whole member.
	// +optional
	ClusterWide bool `json:"clusterWide,omitempty"`

	// Namespaces of the member in which to bind the rights. They are never created.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`

	// NamespaceSelector picks namespaces of the member by label. It never matches kube-system or a
	// namespace that holds one of fleetauth's accounts.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && self.matchLabels.size() > 0) || (has(self.matchExpressions) && self.matchExpressions.size() > 0)",message="an empty selector is refused: write matchLabels or matchExpressions, or clusterWide: true"
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// FleetBindingSpec says who may do what, where, until when.
// +kubebuilder:validation:XValidation:rule="[has(self.clusterSelector), has(self.clusterNames), has(self.allClusters) && self.allClusters].exists_one(x, x)",message="write exactly one of clusterSelector, clusterNames and allClusters: true"
// +kubebuilder:validation:XValidation:rule="has(self.roles) && self.roles.size() > 0",message="write at least one entry in roles, such as {clusterRole: view, clusterWide: true}"
// +kubebuilder:validation:XValidation:rule="self.subjectsFrom == 'Member' || self.subjects.all(s, s.kind == 'ServiceAccount' || !(s.name.startsWith('system:') || s.name.startsWith('fleetauth:')) || s.name.startsWith(s.kind == 'User' ? 'system:serviceaccount:' : 'system:serviceaccounts:'))",message="names that begin with system: or fleetauth: are reserved on the hub; for a member's own identity write subjectsFrom: Member"
// +kubebuilder:validation:XValidation:rule="self.subjectsFrom == 'Member' || self.subjects.all(s, !(has(s.__namespace__) && s.__namespace__ == 'kube-system') && !s.name.startsWith('system:serviceaccount:kube-system:') && s.name != 'system:serviceaccounts:kube-system')",message="ServiceAccounts of kube-system are reserved on the hub; for a member's own account write subjectsFrom: Member"
// +kubebuilder:validation:XValidation:rule="self.subjectsFrom == 'Member' || self.subjects.all(s, !has(s.__namespace__) || !(s.name in ['fleetauth-manager', 'fleetauth-impersonator'] || (s.name == 'fleetauth' && s.__namespace__ == 'fleetauth-system')))",message="fleetauth's own accounts are reserved on the hub; for a member's own account write subjectsFrom: Member"
type FleetBindingSpec struct {
	// ClusterSelector picks Clusters by label.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && self.matchLabels.size() > 0) || (has(self.matchExpressions) && self.matchExpressions.size() > 0)",message="an empty selector is refused: write matchLabels or matchExpressions, or allClusters: true"
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ClusterNames picks Clusters by name.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	ClusterNames []string `json:"clusterNames,omitempty"`

	// AllClusters picks every Cluster, those that join later too.
	// +optional
	AllClusters bool `json:"allClusters,omitempty"`

	// IncludeHub lets allClusters or clusterSelector pick the hub, if that is its own member. The hub
	// holds every member's tokens, so hub subjects otherwise reach it only through clusterNames.
	// +optional
	IncludeHub bool `json:"includeHub,omitempty"`

	// Subjects get the roles.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	Subjects []Subject `json:"subjects"`

	// SubjectsFrom says whether the subjects are hub identities, who enter through the gateway, or
	// the member's own.
	// +kubebuilder:default=Hub
	// +optional
	SubjectsFrom SubjectSource `json:"subjectsFrom,omitempty"`

	// Roles are the rights to bind in each member. At least one is needed.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Roles []RoleGrant `json:"roles,omitempty"`

	// ExpiresAt is when the access ends, such as "2027-01-31T18:00:00Z".
	// ---
	// The format date-time alone admits spellings that Go cannot parse, and one such object would
	// stop every client that lists FleetBindings.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// BindingFailure is one thing that keeps a FleetBinding from applying in full.
type BindingFailure struct {
	// Cluster is where it failed; absent for the hub.
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Reason is the kind of failure.
	Reason string `json:"reason"`
	// Message names what failed and what to do.
	Message string `json:"message"`
}

// FleetBindingStatus says how far a FleetBinding has been applied.
type FleetBindingStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Subjects names the first subjects, for `kubectl get`.
	// +optional
	Subjects string `json:"subjects,omitempty"`

	// Roles names the first roles and their scopes, for `kubectl get`.
	// +optional
	Roles string `json:"roles,omitempty"`

	// ClustersMatched counts the Clusters that the spec reaches.
	// +optional
	ClustersMatched int `json:"clustersMatched"`

	// ClustersSynced counts those in which every role is bound.
	// +optional
	ClustersSynced int `json:"clustersSynced"`

	// SkippedHub names the Cluster that matches, but is left out because it is the hub.
	// +optional
	SkippedHub string `json:"skippedHub,omitempty"`

	// UnconfirmedRemovals names the Clusters that the spec no longer reaches, and whose members have
	// not confirmed that its bindings are gone.
	// +listType=atomic
	// +optional
	UnconfirmedRemovals []string `json:"unconfirmedRemovals,omitempty"`

	// ClustersDigest is a digest of the names of the Clusters that should hold its bindings. A new
	// leader tells by it whether a removal has become due that this status does not list.
	// +optional
	ClustersDigest string `json:"clustersDigest,omitempty"`

	// Failures lists the first 32 failures.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Failures []BindingFailure `json:"failures,omitempty"`
}

// FleetBinding binds roles to subjects in many members.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=fb,categories=fleetauth
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Matched",type=integer,JSONPath=`.status.clustersMatched`
// +kubebuilder:printcolumn:name="Synced",type=integer,JSONPath=`.status.clustersSynced`
// +kubebuilder:printcolumn:name="Subjects",type=string,JSONPath=`.status.subjects`
// +kubebuilder:printcolumn:name="Roles",type=string,JSONPath=`.status.roles`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type FleetBinding struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec FleetBindingSpec `json:"spec"`
	// +optional
	Status FleetBindingStatus `json:"status,omitzero"`
}

// FleetBindingList is a list of FleetBindings.
//
// +kubebuilder:object:root=true
type FleetBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []FleetBinding `json:"items"`
}
