// Package v1alpha1 holds the types of the fleetauth.io API group.
//
// +kubebuilder:object:generate=true
// +groupName=fleetauth.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of the types in this package.
var GroupVersion = schema.GroupVersion{Group: "fleetauth.io", Version: "v1alpha1"}

// TypeOf returns the apiVersion and the kind for a manifest.
func TypeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: GroupVersion.String(), Kind: kind}
}

// AddToScheme registers the types in this package.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Cluster{}, &ClusterList{}, &FleetBinding{}, &FleetBindingList{}, &Lock{}, &LockList{},
		&AccessPolicy{}, &AccessPolicyList{}, &AccessRequest{}, &AccessRequestList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
