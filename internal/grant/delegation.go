package grant

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
)

// Roles that every Kubernetes cluster has, and that the presets bind.
const (
	AuthDelegatorRole = "system:auth-delegator"
	AuthReaderRole    = "extension-apiserver-authentication-reader"
)

// DelegationNeed is one of the two bindings that a server needs to check its callers with a cluster.
type DelegationNeed struct {
	// Binding describes the binding, and Rights are what it gives.
	Binding string
	Rights  []authorizationv1.ResourceAttributes
	// Command creates the operator's own such binding, once a subject flag is added.
	Command string
	// Preset is the smallest preset that includes the binding.
	Preset v1alpha1.Preset
}

// DelegationNeeds lists both bindings.
var DelegationNeeds = []DelegationNeed{{
	Binding: "a ClusterRoleBinding to " + AuthDelegatorRole,
	Rights: []authorizationv1.ResourceAttributes{
		{Verb: "create", Group: authenticationv1.GroupName, Resource: "tokenreviews"},
		{Verb: "create", Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"},
	},
	Command: "kubectl create clusterrolebinding fleetauth-auth-delegator --clusterrole=" + AuthDelegatorRole,
	Preset:  v1alpha1.PresetAuthDelegator,
}, {
	Binding: "a RoleBinding in kube-system to " + AuthReaderRole,
	Rights: []authorizationv1.ResourceAttributes{
		{Verb: "get", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
		{Verb: "watch", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"},
	},
	Command: "kubectl create rolebinding fleetauth-auth-reader --namespace=kube-system --role=" + AuthReaderRole,
	Preset:  v1alpha1.PresetExtensionAPIServer,
}}
