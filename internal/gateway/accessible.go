package gateway

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	proxyv1 "github.com/fleetauth/fleetauth/api/proxy/v1"
	"github.com/fleetauth/fleetauth/internal/grant"
	"github.com/fleetauth/fleetauth/internal/index"
)

const accessibleResource = "accessibleclusters"

// serveAccessible shows a caller the clusters that they may enter. Of any other it says nothing,
// not even whether it exists.
func (g *Gateway) serveAccessible(x *exchange, r *http.Request) *refusal {
	rest := strings.TrimPrefix(r.URL.Path, proxyv1.AccessibleClustersPath)
	name, single := strings.CutPrefix(rest, "/")
	query := r.URL.Query()
	labelSelector, labelErr := labels.Parse(query.Get("labelSelector"))
	fieldSelector, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	switch {
	case rest != "" && !single:
		return errNoSuchPath
	case r.Method != http.MethodGet || query.Get("watch") == "true":
		return errMethod
	case labelErr != nil || fieldErr != nil:
		return &refusal{http.StatusBadRequest, "bad_path", "a selector cannot be parsed"}
	case !g.Index.Current():
		return errStale
	}
	attributes := authorizer.AttributesRecord{
		User: x.caller, Verb: "list", ResourceRequest: true, APIGroup: proxyv1.Group, APIVersion: proxyv1.Version, Resource: accessibleResource,
	}
	if single {
		attributes.Verb, attributes.Name = "get", name
	}
	if refused := g.Hub.authorize(r.Context(), attributes, func() string { return "the hub does not let you read " + accessibleResource }); refused != nil {
		return refused
	}
	caller := grant.UserInfo{User: x.caller.GetName(), Groups: x.caller.GetGroups()}
	list := proxyv1.AccessibleClusterList{TypeMeta: typeOf("AccessibleClusterList"), Items: []proxyv1.AccessibleCluster{}}
	for _, known := range g.Index.Members() {
		if single && known.Name != name || !labelSelector.Matches(known.Labels) || !fieldSelector.Matches(fields.Set{"metadata.name": known.Name}) {
			continue
		}
		if item := g.describe(known, caller); len(item.Access) > 0 {
			list.Items = append(list.Items, item)
		}
	}
	switch {
	case single && len(list.Items) == 0:
		return &refusal{http.StatusNotFound, "no_grant", "there is no such cluster, or " + grantNeeded(caller.User, grant.Get)}
	case strings.Contains(r.Header.Get("Accept"), "as=Table"):
		writeJSON(x, http.StatusOK, table(list.Items))
	case single:
		writeJSON(x, http.StatusOK, &list.Items[0])
	default:
		writeJSON(x, http.StatusOK, &list)
	}
	return nil
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: proxyv1.GroupVersion, Kind: kind}
}

func (g *Gateway) describe(known index.Member, caller grant.UserInfo) proxyv1.AccessibleCluster {
	item := proxyv1.AccessibleCluster{
		TypeMeta: typeOf("AccessibleCluster"), Available: known.Closed == "",
		ObjectMeta: metav1.ObjectMeta{Name: known.Name, Labels: known.Labels, CreationTimestamp: known.Object.CreationTimestamp},
	}
	for _, verb := range grant.AllVerbs.Each() {
		decision, allowed := g.Index.Decide(known.Cluster, caller, verb, g.Clock.Now())
		if !allowed {
			continue
		}
		sent := decision.Sent
		at := slices.IndexFunc(item.Access, func(a proxyv1.Access) bool {
			return a.User == sent.User && slices.Equal(a.Groups, sent.Groups) && slices.Equal(a.Bindings, decision.Bindings)
		})
		if at < 0 {
			access := proxyv1.Access{User: sent.User, Groups: sent.Groups, MoreGroups: decision.VariesByNamespace(), Bindings: decision.Bindings}
			access.DroppedGroups = slices.DeleteFunc(slices.Clone(caller.Groups), func(group string) bool {
				return slices.Contains(sent.Groups, group)
			})
			if !decision.Until.IsZero() {
				access.ExpiresAt = &metav1.Time{Time: decision.Until}
			}
			at, item.Access = len(item.Access), append(item.Access, access)
		}
		item.Access[at].Verbs = append(item.Access[at].Verbs, verb.Names()...)
	}
	return item
}

func table(items []proxyv1.AccessibleCluster) *metav1.Table {
	t := &metav1.Table{
		TypeMeta: metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "Table"},
		ColumnDefinitions: []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name"}, {Name: "Available", Type: "boolean"}, {Name: "Verbs", Type: "string"},
		},
	}
	for _, item := range items {
		var verbs []string
		for _, access := range item.Access {
			verbs = append(verbs, access.Verbs...)
		}
		// Plain strings and times always encode.
		object, _ := json.Marshal(item)
		t.Rows = append(t.Rows, metav1.TableRow{Cells: []any{item.Name, item.Available, strings.Join(verbs, ",")}, Object: runtime.RawExtension{Raw: object}})
	}
	return t
}
