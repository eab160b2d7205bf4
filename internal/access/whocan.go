package access

import (
	"context"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/kube"
)

// Entrants is the answer of who-can.
type Entrants struct {
	Cluster string    `json:"cluster"`
	Allowed []Entrant `json:"allowed"`
	Ignored []Entrant `json:"ignored"`
}

// Entrant is what one binding gives one subject.
type Entrant struct {
	Kind      string       `json:"kind"`
	Name      string       `json:"name"`
	Verbs     []string     `json:"verbs"`
	Binding   string       `json:"binding"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Reason says why the subject is ignored.
	Reason string `json:"reason,omitempty"`
}

// WhoCan lists who may enter a cluster, from the hub's grants as they are now.
func WhoCan(ctx context.Context, hub *kube.Server, cluster *v1alpha1.Cluster) (*Entrants, error) {
	var (
		api           apiregistrationv1.APIService
		roles         rbacv1.ClusterRoleList
		bindings      rbacv1.ClusterRoleBindingList
		fleetBindings v1alpha1.FleetBindingList
	)
	for _, list := range []client.ObjectList{&roles, &bindings, &fleetBindings} {
		if err := hub.List(ctx, list); err != nil {
			return nil, kube.OnHub("reading the grants (`kubectl fleetauth explain` shows your own without them)", err)
		}
	}
	if _, err := hub.Find(ctx, "", v1alpha1.APIServiceName, &api); err != nil {
		return nil, kube.OnHub("reading the APIService", err)
	}
	table := grant.NewTable(kube.OperatorNamespace(&api))
	for _, role := range roles.Items {
		table.SetRole(&role)
	}
	for _, binding := range bindings.Items {
		table.SetBinding(&binding)
	}
	for _, binding := range fleetBindings.Items {
		table.SetFleetBinding(&binding)
	}
	return entrantsOf(table.GrantsOn(grant.ClusterOf(cluster), time.Now())), nil
}

func entrantsOf(grants grant.ClusterGrants) *Entrants {
	list := &Entrants{Cluster: grants.Cluster.Name, Allowed: []Entrant{}, Ignored: []Entrant{}}
	for _, given := range grants.Entries {
		entry := Entrant{Verbs: given.Verbs.Names(), Binding: given.Binding, Reason: given.Ignored}
		entry.Kind, entry.Name = given.Subject.Describe()
		if !given.ExpiresAt.IsZero() {
			entry.ExpiresAt = &metav1.Time{Time: given.ExpiresAt}
		}
		if given.Ignored == "" {
			list.Allowed = append(list.Allowed, entry)
		} else {
			list.Ignored = append(list.Ignored, entry)
		}
	}
	return list
}
