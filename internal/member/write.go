package member

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

const (
	corePath = "/api/v1"
	rbacPath = "/apis/rbac.authorization.k8s.io/v1"
)

func at(request *rest.Request, key grant.Key) *rest.Request {
	return request.AbsPath(rbacPath).NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(key.Kind.Resource())
}

// apply replaces whole objects. A patch or an apply would keep what someone else had added.
func (c *Connection) apply(ctx context.Context, change grant.Change) (grant.Stored, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if change.Delete {
		return grant.Stored{}, c.remove(ctx, change)
	}
	object := change.Render(v1alpha1.ByReconciler)
	request := at(c.Manager.client.Post(), change.Key)
	if change.ResourceVersion != "" {
		object.SetResourceVersion(change.ResourceVersion)
		request = at(c.Manager.client.Put(), change.Key).Name(change.Name)
	}
	result := change.Kind.New()
	if err := request.Body(object).Do(ctx).Into(result); err != nil {
		return grant.Stored{}, c.explainWrite(fmt.Sprintf("writing %s", change.Key), err)
	}
	if !grant.Read(result, v1alpha1.ByReconciler).Matches(change.Object) {
		return grant.Stored{}, &Failure{
			Condition: v1alpha1.ConditionSynced, Reason: v1alpha1.ReasonWriteFailed,
			Message: fmt.Sprintf("the member changed %s as it was written; exempt it from the member's mutating admission", change.Key),
		}
	}
	return grant.Stored{Object: change.Object, ResourceVersion: result.GetResourceVersion()}, nil
}

func (c *Connection) remove(ctx context.Context, change grant.Change) *Failure {
	options := &metav1.DeleteOptions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}}
	options.Preconditions = &metav1.Preconditions{ResourceVersion: &change.ResourceVersion}
	left, err := at(c.Manager.client.Delete(), change.Key).Name(change.Name).Body(options).Do(ctx).Get()
	// An object that someone's finalizer holds back still authorizes, so it is emptied.
	if held, is := left.(metav1.Object); err == nil && is && len(held.GetFinalizers()) > 0 {
		err = at(c.Manager.client.Patch(types.MergePatchType), change.Key).Name(change.Name).
			Body([]byte(`{"subjects":null,"rules":null}`)).Do(ctx).Error()
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return c.explainWrite(fmt.Sprintf("deleting %s", change.Key), err)
	}
	return nil
}

// CreateNamespace makes a labelled namespace in the member. Nothing ever deletes it.
func (c *Connection) CreateNamespace(ctx context.Context, name string) *Failure {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.ManagedBy: v1alpha1.ByReconciler}}}
	err := c.Manager.client.Post().AbsPath(corePath, "namespaces").Body(namespace).Do(ctx).Error()
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return c.explainWrite("creating namespace "+name, err)
	}
	return nil
}

// each calls visit for every item of a list.
func each(ctx context.Context, request *rest.Request, visit func(grant.APIObject)) error {
	list, err := request.Do(ctx).Get()
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		object, is := item.(grant.APIObject)
		if !is {
			return errors.New("the answer is not a list of objects")
		}
		visit(object)
		return nil
	})
}

// Leftovers lists the deletions that would remove all that the reconciler wrote. It asks the member
// and not a mirror, because nothing will look again after the Cluster has gone.
func (c *Connection) Leftovers(ctx context.Context) ([]grant.Change, *Failure) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	held := map[grant.Key]grant.Stored{}
	for _, kind := range grant.Kinds {
		err := each(ctx, at(c.Manager.client.Get(), grant.Key{Kind: kind}), func(object grant.APIObject) {
			if stored := grant.Read(object, v1alpha1.ByReconciler); ours(object) {
				held[stored.Key] = stored
			}
		})
		if err != nil {
			return nil, c.explain(c.Manager, "listing "+kind.Resource(), err)
		}
	}
	return grant.Changes(held, nil), nil
}

// RemoveAll deletes all that the reconciler wrote in the member, but namespaces.
func (c *Connection) RemoveAll(ctx context.Context) *Failure {
	deletions, failure := c.Leftovers(ctx)
	for _, deletion := range deletions {
		if _, refused := c.apply(ctx, deletion); refused != nil && failure == nil {
			failure = refused
		}
		if failure != nil && failure.Condition != v1alpha1.ConditionSynced {
			break
		}
	}
	return failure
}
