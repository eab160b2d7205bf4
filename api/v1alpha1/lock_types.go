package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LockSpec says who is shut out, from where, why, and until when.
// +kubebuilder:validation:XValidation:rule="self.subjects.all(s, s.kind != 'Group' || !s.name.startsWith('system:') || s.name.startsWith('system:serviceaccounts:'))",message="a group that begins with system: cannot be locked, except a namespace's ServiceAccounts: that could leave nobody who may remove the Lock"
// +kubebuilder:validation:XValidation:rule="self.subjects.all(s, !s.name.startsWith('fleetauth:'))",message="a name that begins with fleetauth: is what a member sees; write the name on the hub, such as ada for fleetauth:user:ada"
type LockSpec struct {
	// Subjects are hub identities. A Group locks everyone in it.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Subjects []Subject `json:"subjects"`

	// ClusterNames narrows the Lock to these Clusters. A Lock with none holds everywhere.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	ClusterNames []string `json:"clusterNames,omitempty"`

	// Reason is shown to whoever is refused.
	Reason Reason `json:"reason"`

	// ExpiresAt is when the Lock ends, such as "2027-01-31T18:00:00Z".
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	// +kubebuilder:validation:Pattern=`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$`
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
}

// Reason is one line that a person wrote for others to read.
// +kubebuilder:validation:MaxLength=512
// +kubebuilder:validation:XValidation:rule=`self.matches('^\\P{Cc}*$') && self.trim().size() > 0`,message="write a reason, on one line"
type Reason string

// LockStatus tells the hub's admission policies, which have no clock, that a Lock has ended.
type LockStatus struct {
	// ExpiredGeneration is the generation whose expiresAt has passed.
	// +optional
	ExpiredGeneration int64 `json:"expiredGeneration,omitempty"`
}

// Lock shuts subjects out of members, whatever grants they have.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=flock,categories=fleetauth
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="Subject",type=string,JSONPath=`.spec.subjects[0].name`
// +kubebuilder:printcolumn:name="Clusters",type=string,JSONPath=`.spec.clusterNames`
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
type Lock struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec LockSpec `json:"spec"`
	// +optional
	Status LockStatus `json:"status,omitzero"`
}

// LockList is a list of Locks.
//
// +kubebuilder:object:root=true
type LockList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Lock `json:"items"`
}
