package cli

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
)

func (s *server) whoAmI(ctx context.Context) (grant.Identity, error) {
	review, err := s.clientset.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	return grant.Identity{User: review.Status.UserInfo.Username, Groups: review.Status.UserInfo.Groups}, err
}

// accessible asks the gateway where the caller may enter, which needs no right to read RBAC.
// A name narrows the answer to that cluster.
func (s *server) accessible(ctx context.Context, name string) ([]proxyv1.AccessibleCluster, error) {
	request := s.clientset.RESTClient().Get().AbsPath(proxyv1.AccessibleClustersPath).SetHeader("Accept", runtime.ContentTypeJSON)
	if name != "" {
		request.Param("fieldSelector", "metadata.name="+name)
	}
	var list proxyv1.AccessibleClusterList
	result := request.Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return nil, errors.New("this cluster does not serve " + proxyv1.GroupVersion + "; check that --context names the hub, or run `kubectl fleetauth doctor`")
	} else if err != nil {
		return nil, onHub("asking the gateway", err)
	}
	body, _ := result.Raw()
	err := json.Unmarshal(body, &list)
	return list.Items, onHub("reading the gateway's answer", err)
}

// memberURL returns a member's address at this hub's gateway.
func (s *server) memberURL(cluster string) string {
	return strings.TrimRight(s.config.Host, "/") + proxyv1.ProxyPath(cluster)
}

// through returns a member as the caller reaches it through the gateway.
func (s *server) through(cluster string) (*server, error) {
	config := rest.CopyConfig(s.config)
	config.Host = s.memberURL(cluster)
	return newServer(config)
}

// reserved returns why a grant that named a subject would not let it in, or "" if it would.
func reserved(subject v1alpha1.Subject) string {
	table := grant.NewTable(v1alpha1.DefaultNamespace)
	table.SetFleetBinding(&v1alpha1.FleetBinding{Spec: v1alpha1.FleetBindingSpec{AllClusters: true, Subjects: []v1alpha1.Subject{subject}}})
	return table.Roster(grant.Cluster{}, time.Now()).Entries[0].Ignored
}

// grantCommandFor returns a command that lets a user look at a cluster. For a user who cannot be
// granted, such as system:admin, it leaves a group to be filled in.
func grantCommandFor(user, cluster string) string {
	subject := "--user=" + shellWord(user)
	if reserved(v1alpha1.Subject{Kind: rbacv1.UserKind, Name: user}) != "" {
		subject = "--group=GROUP"
	}
	return "kubectl fleetauth grant " + nameFor("view", cluster, user) + " " + subject + " --cluster=" + cluster + " --clusterrole=view"
}

// nameFor makes a name for a FleetBinding that is offered to the user.
func nameFor(words ...string) string {
	name := strings.Join(strings.FieldsFunc(strings.ToLower(strings.Join(words, "-")), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9')
	}), "-")
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], "-")
}

// uniqueNameFor is nameFor with a hash, for a FleetBinding that is applied and could replace another.
func uniqueNameFor(words ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(words, "/")))
	name, suffix := nameFor(words...), fmt.Sprintf("-%x", sum[:4])
	return strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength-len(suffix))], "-") + suffix
}
