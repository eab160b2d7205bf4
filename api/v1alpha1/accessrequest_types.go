package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RequestBindingPrefix and an AccessRequest's name make the name of its FleetBinding.
const RequestBindingPrefix = "request-"

// Phase is how far an AccessRequest has come. Denied, Revoked and Expired are final.
// +kubebuilder:validation:Enum=Pending;Active;Denied;Revoked;Expired
type Phase string

// The phases.
const (
	PhasePending Phase = "Pending"
	PhaseActive  Phase = "Active"
	PhaseDenied  Phase = "Denied"
	PhaseRevoked Phase = "Revoked"
	PhaseExpired Phase = "Expired"
)

// Final reports whether a request in this phase has ended.
func (p Phase) Final() bool { return p == PhaseDenied || p == PhaseRevoked || p == PhaseExpired }

// Approval is one person's consent.
type Approval struct {
	// Approver is the hub user name of whoever adds the approval.
	// +kubebuilder:validation:MaxLength=512
	Approver string `json:"approver"`

	// Duration shortens the access.
	// +optional
	Duration Duration `json:"duration,omitempty"`
}

// Denial is an approver's no.
type Denial struct {
	// Approver is the hub user name of whoever adds the denial.
	// +kubebuilder:validation:MaxLength=512
	Approver string `json:"approver"`

	// Reason is shown to the requester.
	Reason Reason `json:"reason"`
}

// AccessRequestSpec is what was asked, and what people have answered. Only an answer can be added later.
type AccessRequestSpec struct {
	// Policy names the AccessPolicy.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Policy string `json:"policy"`

	// PolicyGeneration is the policy's metadata.generation. The request holds for that version alone.
	// +kubebuilder:default=1
	// +optional
	PolicyGeneration int64 `json:"policyGeneration,omitempty"`

	// Cluster names the one Cluster to enter.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Cluster string `json:"cluster"`

	// Duration counts from the last approval.
	Duration Duration `json:"duration"`

	// Reason is shown to the approvers, and stays in the record.
	Reason Reason `json:"reason"`

	// Requester is the hub user name of whoever creates the request.
	// +kubebuilder:validation:MaxLength=512
	Requester string `json:"requester"`

	// Approvals are added one at a time, each by its approver.
	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=approver
	// +optional
	Approvals []Approval `json:"approvals,omitempty"`

	// Denial ends a pending request.
	// +optional
	Denial *Denial `json:"denial,omitempty"`

	// RevokedBy ends the request. It is the hub user name of whoever sets it: the requester or an approver.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	// +optional
	RevokedBy string `json:"revokedBy,omitempty"`
}

// Term returns the shortest duration that the requester or an approver has named.
func (s *AccessRequestSpec) Term() time.Duration {
	term := s.Duration.Value()
	for _, approval := range s.Approvals {
		term = min(term, cmp.Or(approval.Duration, s.Duration).Value())
	}
	return term
}

// AccessRequestStatus is the record of what a request gave, and when.
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.phase) || oldSelf.phase == 'Pending' || has(self.phase) && (self.phase == oldSelf.phase || oldSelf.phase == 'Active' && self.phase in ['Revoked', 'Expired'])",message="a request never goes back to an earlier phase"
type AccessRequestStatus struct {
	// Phase is absent until the operator has seen the request.
	// +optional
	Phase Phase `json:"phase,omitempty"`

	// Message says what the request waits for, or why it ended.
	// +optional
	Message string `json:"message,omitempty"`

	// Conditions holds, while the request is Active, the condition Ready of its FleetBinding.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// PolicyUID tells the policy from a later one of the same name.
	// +optional
	PolicyUID types.UID `json:"policyUID,omitempty"`

	// Roles are the policy's, as they were when the request was made.
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	// +optional
	Roles []RoleGrant `json:"roles,omitempty"`

	// StartedAt is when the access began.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// ExpiresAt is when the access is to end.
	// +optional
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`

	// EndedAt is when the request ended.
	// +optional
	EndedAt *metav1.Time `json:"endedAt,omitempty"`

	// FleetBinding names the FleetBinding that was written for the request.
	// +optional
	FleetBinding string `json:"fleetBinding,omitempty"`
}

// AccessRequest asks for an AccessPolicy's roles in one member, for its author alone.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=fleetauth
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 55",message="the name may have at most 55 characters"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Requester",type=string,JSONPath=`.spec.requester`
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.policy`
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name="Started",type=string,JSONPath=`.status.startedAt`
// +kubebuilder:printcolumn:name="Ended",type=string,JSONPath=`.status.endedAt`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type AccessRequest struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec AccessRequestSpec `json:"spec"`
	// +optional
	Status AccessRequestStatus `json:"status,omitzero"`
}

// AccessRequestList is a list of AccessRequests.
//
// +kubebuilder:object:root=true
type AccessRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []AccessRequest `json:"items"`
}
