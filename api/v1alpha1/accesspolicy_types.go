package v1alpha1

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Duration is a time in hours, minutes and seconds, such as "1h30m".
// ---
// It stays text, because a client that spelt it anew would be changing a spec that may not change.
// +kubebuilder:validation:MaxLength=24
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}h)?([0-9]{1,6}m)?([0-9]{1,7}s)?$') && self.matches('[1-9]')",message="write a time above zero in hours, minutes and seconds, such as 1h30m"
type Duration string

// DurationOf spells a time to the second, with no zeros at its end.
func DurationOf(d time.Duration) Duration {
	text := d.Truncate(time.Second).String()
	return Duration(strings.Replace(strings.Replace(text, "m0s", "m", 1), "h0m", "h", 1))
}

// Value returns the time, or zero if there is none.
func (d Duration) Value() time.Duration {
	// The hub admits no text that cannot be parsed.
	value, _ := time.ParseDuration(string(d))
	return value
}

// AccessPolicySpec says who may ask for which roles, where, for how long, and who must agree.
// +kubebuilder:validation:XValidation:rule="[has(self.clusterSelector), has(self.clusterNames), has(self.allClusters) && self.allClusters].exists_one(x, x)",message="write exactly one of clusterSelector, clusterNames and allClusters: true"
// +kubebuilder:validation:XValidation:rule="self.approvals == 0 || has(self.approvers)",message="write approvers, or approvals: 0 for access that nobody approves"
type AccessPolicySpec struct {
	// ClusterSelector picks by label the Clusters that may be asked for.
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && self.matchLabels.size() > 0) || (has(self.matchExpressions) && self.matchExpressions.size() > 0)",message="an empty selector is refused: write matchLabels or matchExpressions, or allClusters: true"
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty"`

	// ClusterNames picks them by name.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	ClusterNames []string `json:"clusterNames,omitempty"`

	// AllClusters picks every Cluster, those that join later too.
	// +optional
	AllClusters bool `json:"allClusters,omitempty"`

	// IncludeHub lets allClusters or clusterSelector pick the hub, as in a FleetBinding.
	// +optional
	IncludeHub bool `json:"includeHub,omitempty"`

	// Roles are what a request gives.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	Roles []RoleGrant `json:"roles"`

	// Requesters are the hub identities that may ask.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	Requesters []Subject `json:"requesters"`

	// Approvers may approve, deny and revoke the requests of others.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=100
	// +optional
	Approvers []Subject `json:"approvers,omitempty"`

	// Approvals is how many different people must approve. With 0, a request gives access at once.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=8
	// +optional
	Approvals *int `json:"approvals,omitempty"`

	// MaxDuration is the longest time that may be asked for.
	MaxDuration Duration `json:"maxDuration"`

	// PendingTimeout is how long a request waits for its approvals.
	// +kubebuilder:default="24h"
	// +optional
	PendingTimeout Duration `json:"pendingTimeout,omitempty"`
}

// AccessPolicyStatus says what may be asked for now.
type AccessPolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions holds Ready.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// Clusters names the Clusters that the spec reaches.
	// +listType=atomic
	// +optional
	Clusters []string `json:"clusters,omitempty"`
}

// AccessPolicy offers roles in members on request.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=fleetauth
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Approvals",type=integer,JSONPath=`.spec.approvals`
// +kubebuilder:printcolumn:name="Longest",type=string,JSONPath=`.spec.maxDuration`
// +kubebuilder:printcolumn:name="Generation",type=integer,JSONPath=`.metadata.generation`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type AccessPolicy struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec AccessPolicySpec `json:"spec"`
	// +optional
	Status AccessPolicyStatus `json:"status,omitzero"`
}

// AccessPolicyList is a list of AccessPolicies.
//
// +kubebuilder:object:root=true
type AccessPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []AccessPolicy `json:"items"`
}
