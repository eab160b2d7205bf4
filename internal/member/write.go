package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

// rbac begins a call on the collection that holds an object.
func (c *Connection) rbac(as *Credential, method string, key grant.Key) *rest.Request {
	return c.call(as, method, rbacPath).NamespaceIfScoped(key.Namespace, key.Namespace != "").Resource(key.Kind.Resource())
}

// readRBAC is read for an answer that must be one certain object.
func readRBAC(ctx context.Context, request *rest.Request, key grant.Key) (grant.APIObject, error) {
	object, err := read(ctx, request, key.Kind.New())
	if err == nil && (object.GetNamespace() != key.Namespace || object.GetName() != key.Name) {
		err = invalidf("it is another object")
	}
	if err != nil {
		return nil, err
	}
	return object, checkVersion(object.GetResourceVersion())
}

// apply makes one change, and returns the object that the member then holds, if any.
func (c *Connection) apply(ctx context.Context, change grant.Write) (left grant.APIObject, _ *Failure) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	as, doing, do := c.Tokens().Manager, "writing", c.replace
	if change.Delete {
		doing, do = "deleting", c.remove
	}
	err := contain(func() (err error) {
		left, err = do(ctx, as, change)
		return err
	})
	if err != nil {
		return nil, c.explainWrite(as, fmt.Sprintf("%s %s", doing, change.Key), err)
	}
	return left, nil
}

// replace writes a whole object. A patch or an apply would keep what someone else had added.
func (c *Connection) replace(ctx context.Context, as *Credential, change grant.Write) (grant.APIObject, error) {
	if change.CreateNamespace {
		// Nothing ever deletes it.
		namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: change.Namespace, Labels: map[string]string{v1alpha1.ManagedBy: v1alpha1.ByReconciler}}}
		if _, err := read(ctx, c.call(as, http.MethodPost, corePath, "namespaces").Body(namespace), namespace); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, fmt.Errorf("creating its namespace: %w", err)
		}
	}
	object, request := change.Render(v1alpha1.ByReconciler), c.rbac(as, http.MethodPost, change.Key)
	if change.ResourceVersion != "" {
		object.SetResourceVersion(change.ResourceVersion)
		request = c.rbac(as, http.MethodPut, change.Key).Name(change.Name)
	}
	written, err := readRBAC(ctx, request.Body(object), change.Key)
	if err == nil && !grant.Read(written, v1alpha1.ByReconciler).Matches(change.Object) {
		err = errors.New("the member changed it as it was written; exempt it from the member's mutating admission")
	}
	return written, err
}

func (c *Connection) remove(ctx context.Context, as *Credential, change grant.Write) (grant.APIObject, error) {
	options := &metav1.DeleteOptions{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}}
	options.Preconditions = &metav1.Preconditions{ResourceVersion: &change.ResourceVersion}
	answer, err := c.rbac(as, http.MethodDelete, change.Key).Name(change.Name).Body(options).Do(quiet(ctx)).Get()
	var left grant.APIObject
	if _, gone := answer.(*metav1.Status); err == nil && !gone {
		// An object that someone's finalizer holds back still authorizes, so it is emptied.
		if err = checkKind(answer, change.Kind.New()); err == nil && len(answer.(grant.APIObject).GetFinalizers()) > 0 {
			left, err = readRBAC(ctx, c.rbac(as, http.MethodPatch, change.Key).Name(change.Name).
				SetHeader("Content-Type", string(types.MergePatchType)).Body([]byte(`{"subjects":null,"rules":null}`)), change.Key)
		}
	}
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return left, err
}

// StaleObjects lists the deletions that would remove all that the reconciler wrote. It asks the member
// and not a mirror, because nothing will look again after the Cluster has gone.
func (c *Connection) StaleObjects(ctx context.Context) ([]grant.Write, *Failure) {
	found := newInventory(&budget{pool: c.memory})
	defer found.charge.release()
	for _, kind := range grant.Kinds {
		_, err := c.list(ctx, resources[kind], func(object grant.APIObject) error {
			found.put(object)
			return found.fits()
		})
		if err != nil {
			return nil, c.explain(c.Tokens().Manager, "listing "+kind.Resource(), err)
		}
	}
	return grant.Writes(found.Ours, nil), nil
}

// RemoveAll deletes all that the reconciler wrote in the member, but namespaces. It goes on past a
// refusal, for up to a minute.
func (c *Connection) RemoveAll(ctx context.Context) *Failure {
	deletions, failure := c.StaleObjects(ctx)
	ctx, cancel := context.WithTimeout(ctx, 4*writeTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(slots)
	failures := make([]*Failure, len(deletions))
	for i, deletion := range deletions {
		group.Go(func() error {
			_, failures[i] = c.apply(ctx, deletion)
			return nil
		})
	}
	_ = group.Wait()
	return cmp.Or(failure, cmp.Or(failures...))
}
