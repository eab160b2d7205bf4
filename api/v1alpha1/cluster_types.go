package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxIgnoredSubjects bounds ClusterStatus.IgnoredSubjects.
const MaxIgnoredSubjects = 32

// MaxForeignBindings bounds ClusterStatus.ForeignBindings.
const MaxForeignBindings = 32

// SecretReference names a Secret on the hub.
type SecretReference struct {
	// Namespace of the Secret.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace"`

	// Name of the Secret.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
}

// Key returns the reference as a client key.
func (r SecretReference) Key() types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Name}
}

// ClusterSpec says where a member is and which tokens open it.
// +kubebuilder:validation:XValidation:rule="self.secretRef.name != self.impersonatorSecretRef.name || self.secretRef.__namespace__ != self.impersonatorSecretRef.__namespace__",message="secretRef and impersonatorSecretRef must name two Secrets: one for the manager's token, one for the impersonator's"
type ClusterSpec struct {
	// APIEndpoint is the https URL at which the hub reaches the member's API server. It may have a path.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && self.matches('^https://[^/@?#]+(/[^?#]*)?$') && url(self).getHostname() != ''",message="must be an https URL with no user, query or fragment, such as https://member.example.com:6443"
	APIEndpoint string `json:"apiEndpoint"`

	// SecretRef names the Secret with the manager's `token` and the member's CA in `caBundle` or
	// `ca.crt`. With no CA, the system roots apply.
	SecretRef SecretReference `json:"secretRef"`

	// ImpersonatorSecretRef names the Secret with the impersonator's `token`. Its namespace is also
	// the namespace of the impersonator's ServiceAccount in the member.
	ImpersonatorSecretRef SecretReference `json:"impersonatorSecretRef"`

	// ImpersonatorServiceAccount is the name of the impersonator's ServiceAccount in the member.
	// +kubebuilder:default=fleetauth-impersonator
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	// +optional
	ImpersonatorServiceAccount string `json:"impersonatorServiceAccount,omitempty"`

	// TLSServerName is the name to verify in the member's certificate, if not the endpoint's host.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	TLSServerName string `json:"tlsServerName,omitempty"`

	// ProxyURL is an http, https or socks5 proxy that carries all traffic to the member.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && self.matches('^(https?|socks5)://[^/@?#]+/?$')",message="must be an http, https or socks5 URL with no user or path, such as http://proxy.example.com:3128"
	// +optional
	ProxyURL string `json:"proxyURL,omitempty"`

	// Suspend stops writes to the member's RBAC. The gateway goes on serving, and still enforces revocations.
	// +optional
	Suspend bool `json:"suspend,omitempty"`

	// DeletionPolicy says what deleting the Cluster does to the member. Delete, the default, removes
	// the RBAC that the operator wrote there. Orphan leaves it, and so does deleting a suspended Cluster.
	// +optional
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
}

// DeletionPolicy says what deleting a Cluster does to its member.
// +kubebuilder:validation:Enum=Delete;Orphan
type DeletionPolicy string

// The deletion policies.
const (
	DeletionPolicyDelete DeletionPolicy = "Delete"
	DeletionPolicyOrphan DeletionPolicy = "Orphan"
)

// Orphans reports whether deleting the Cluster leaves the member as it is. Nothing is written to a suspended one.
func (s *ClusterSpec) Orphans() bool { return s.DeletionPolicy == DeletionPolicyOrphan || s.Suspend }

// Impersonator returns the impersonator's ServiceAccount in the member.
func (s *ClusterSpec) Impersonator() types.NamespacedName {
	return types.NamespacedName{
		Namespace: s.ImpersonatorSecretRef.Namespace,
		Name:      cmp.Or(s.ImpersonatorServiceAccount, ImpersonatorName),
	}
}

// Route joins the fields that decide which server the spec leads to.
func (s *ClusterSpec) Route() string {
	route := s.APIEndpoint
	if s.TLSServerName != "" {
		route += " as " + s.TLSServerName
	}
	if s.ProxyURL != "" {
		route += " via " + s.ProxyURL
	}
	return route
}

// IgnoredSubject is a subject of a grant that is never sent to the member.
type IgnoredSubject struct {
	// Kind is User, Group or ServiceAccount.
	Kind string `json:"kind"`
	// Name of the subject; namespace/name for a ServiceAccount.
	Name string `json:"name"`
	// Binding is the kind and name of the object that names the subject.
	Binding string `json:"binding"`
	// Reason says why the subject is ignored.
	Reason string `json:"reason"`
}

// ClusterStatus is what the operator last saw of a member.
type ClusterStatus struct {
	// ObservedGeneration is the generation that the conditions describe.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Conditions are CredentialsValid, Reachable, Supported, Synced, Ready and, for a joined member, TokensRenewed.
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// KubernetesVersion is the version of the member's API server.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// Identity is the UID of the member's kube-system namespace. Only one Cluster records each identity.
	// +optional
	Identity string `json:"identity,omitempty"`

	// IsHub says that the member is the hub itself. A FleetBinding for hub subjects then reaches it
	// only through clusterNames, or with includeHub.
	// +optional
	IsHub bool `json:"isHub,omitempty"`

	// Route is the endpoint, with any server name and proxy, at which the identity was seen. The
	// gateway proxies by no other.
	// +optional
	Route string `json:"route,omitempty"`

	// Manager is the user name that the member gives the manager's token.
	// +optional
	Manager string `json:"manager,omitempty"`

	// TokenExpiry is when the first of the two tokens expires. It is absent if neither says.
	// +optional
	TokenExpiry *metav1.Time `json:"tokenExpiry,omitempty"`

	// IgnoredSubjects lists the first 32 reserved subjects that grants name for this cluster.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	IgnoredSubjects []IgnoredSubject `json:"ignoredSubjects,omitempty"`

	// ForeignBindings lists the first 32 bindings that someone made in the member to a name that begins
	// with fleetauth:. They give more than the FleetBindings say.
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	ForeignBindings []string `json:"foreignBindings,omitempty"`
}

// Cluster declares a member of the fleet.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=fcl,categories=fleetauth
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.kubernetesVersion`
// +kubebuilder:printcolumn:name="Endpoint",type=string,JSONPath=`.spec.apiEndpoint`,priority=1
// +kubebuilder:printcolumn:name="Token-Expiry",type=string,JSONPath=`.status.tokenExpiry`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Cluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec ClusterSpec `json:"spec"`
	// +optional
	Status ClusterStatus `json:"status,omitzero"`
}

// ClusterList is a list of Clusters.
//
// +kubebuilder:object:root=true
type ClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Cluster `json:"items"`
}
