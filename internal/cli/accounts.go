package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/config"
)

// accountObjects returns the objects of config/member, moved to a namespace, without the Namespace
// itself. The binding that bears the claim is first, so that unjoin finds whatever follows it.
func accountObjects(namespace string) ([]*unstructured.Unstructured, error) {
	files, err := fs.Glob(config.Member, "member/*")
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	for _, file := range files {
		manifest, err := config.Member.ReadFile(file)
		if err != nil {
			return nil, err
		}
		// The quotes keep a namespace such as 123 or no a string.
		manifest = bytes.ReplaceAll(manifest, []byte(v1alpha1.DefaultJoinNamespace), fmt.Appendf(nil, "%q", namespace))
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
			object := &unstructured.Unstructured{}
			if err := decoder.Decode(object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, err
			}
			switch object.GetKind() {
			case "Namespace":
			case "ClusterRoleBinding":
				objects = slices.Insert(objects, 0, object)
			default:
				objects = append(objects, object)
			}
		}
	}
	return objects, nil
}

func describe(object client.Object) string {
	return object.GetObjectKind().GroupVersionKind().Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

// applyAccounts gives a member the two accounts and the manager's rights, marked with the claim.
func applyAccounts(ctx context.Context, member *server, c claim) error {
	objects, err := accountObjects(c.namespace)
	if err != nil {
		return err
	}
	if err := member.ensureNamespace(ctx, c.namespace); err != nil {
		return inMember("creating namespace "+c.namespace, err)
	}
	for _, object := range objects {
		if err := c.apply(ctx, member, object); err != nil {
			return inMember("applying "+describe(object), err)
		}
	}
	return nil
}

func (c claim) apply(ctx context.Context, member *server, object *unstructured.Unstructured) error {
	c.mark(object)
	return member.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(fieldOwner), client.ForceOwnership)
}

// deleteAccounts deletes those objects of config/member that pick accepts, the claim last.
func deleteAccounts(ctx context.Context, member *server, namespace string, pick func(client.Object) bool) error {
	objects, err := accountObjects(namespace)
	if err != nil {
		return err
	}
	for _, object := range slices.Backward(objects) {
		found, err := member.find(ctx, object.GetNamespace(), object.GetName(), object)
		if found && pick(object) {
			err = deleteNow(ctx, member, object)
		}
		if err != nil {
			return inMember("deleting "+describe(object), err)
		}
	}
	return nil
}

// deleteNow fails for an object that a finalizer holds back, since that one still gives access.
func deleteNow(ctx context.Context, s *server, object client.Object) error {
	if err := s.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); err != nil {
		return client.IgnoreNotFound(err)
	}
	if finalizers := object.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Errorf("the finalizers %q hold it back, and have to finish first", finalizers)
	}
	return nil
}

func madeByJoin(object client.Object) bool {
	return object.GetLabels()[v1alpha1.ManagedBy] == v1alpha1.ByJoin
}

func isAccount(object client.Object) bool {
	return object.GetObjectKind().GroupVersionKind().Kind == "ServiceAccount"
}

func isNamespaced(object client.Object) bool { return object.GetNamespace() != "" }
