package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// deleteSecrets searches by label, which finds them after the Cluster has gone.
func (u *Unjoin) deleteSecrets(ctx context.Context, on servers) error {
	own := client.MatchingLabels{v1alpha1.ManagedBy: v1alpha1.ByJoin, v1alpha1.LabelCluster: u.Name}
	var list corev1.SecretList
	err := on.hub.List(ctx, &list, own)
	if apierrors.IsForbidden(err) {
		err = on.hub.List(ctx, &list, own, client.InNamespace(u.namespace()))
	}
	for _, secret := range list.Items {
		if !u.stored(&secret) {
			continue
		}
		if i := slices.IndexFunc(u.others, func(other v1alpha1.Cluster) bool { return refersTo(&other, &secret) }); i >= 0 {
			u.Progress(fmt.Sprintf("Keeping Secret %s/%s, to which the Cluster %s refers", secret.Namespace, secret.Name, u.others[i].Name))
			continue
		}
		err = errors.Join(err, client.IgnoreNotFound(on.hub.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID})))
	}
	return err
}

// stored tells a Secret that join wrote from a copy, which bears the labels too. Join stores a token
// in the namespace of its account, which still shows when neither a Cluster nor a record is left.
func (u *Unjoin) stored(secret *corev1.Secret) bool {
	if refs := (secrets{cluster: u.Name}).refs(); secret.Name != refs[0].Name && secret.Name != refs[1].Name {
		return false
	}
	namespace, _, _ := serviceaccount.SplitUsername(claimsOf(secret).Subject)
	return secret.Namespace == namespace || (u.Cluster != nil || u.Clears()) && secret.Namespace == u.namespace()
}

func refersTo(cluster *v1alpha1.Cluster, secret *corev1.Secret) bool {
	key := client.ObjectKeyFromObject(secret)
	return cluster.Spec.SecretRef.Key() == key || cluster.Spec.ImpersonatorSecretRef.Key() == key
}

// reconciled lists what a reconciler has written in a member.
func reconciled(ctx context.Context, member *kube.Server) (objects []client.Object, _ error) {
	for _, kind := range grant.Kinds {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(rbacv1.SchemeGroupVersion.WithKind(kind.String() + "List"))
		if err := member.List(ctx, list); err != nil {
			return nil, kube.InMember("listing "+kind.Resource(), err)
		}
		for _, object := range list.Items {
			if grant.Owned(&object) {
				objects = append(objects, &object)
			}
		}
	}
	return objects, nil
}

// clearMember also removes what the reconciler wrote, which an orphaned Cluster leaves behind.
func (u *Unjoin) clearMember(ctx context.Context, on servers) error {
	objects, err := reconciled(ctx, on.member)
	for i := 0; i < len(objects) && err == nil; i++ {
		err = deleteNow(ctx, on.member, objects[i])
	}
	if err != nil {
		return err
	}
	return deleteAccounts(ctx, on.member, cmp.Or(u.accounts, u.namespace()), madeByJoin)
}
