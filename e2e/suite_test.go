// Package e2e tests fleetauth as its users meet it. The specs know their clusters only as
// kubeconfigs, so they run alike on local processes and on kind.
package e2e

import (
	"context"
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

// The member is joined as cz01, and the other as cz02. On kind the other is the hub itself.
var (
	hub, member, other *testfleet.Cluster
	ctx                = context.Background()
)

func TestE2E(t *testing.T) { Run(t, "e2e") }

var _ = BeforeSuite(func() {
	if kubeconfig := os.Getenv("E2E_HUB_KUBECONFIG"); kubeconfig != "" {
		hub = Must(testfleet.Open("hub", kubeconfig))
		member = Must(testfleet.Open("cz01", os.Getenv("E2E_MEMBER_KUBECONFIG")))
		other = Must(testfleet.Open("cz02", os.Getenv("E2E_OTHER_KUBECONFIG")))
	} else {
		startLocalFleet()
	}
	DeferCleanup(unjoin, member)
	DeferCleanup(unjoin, other)
	join(member, os.Getenv("E2E_MEMBER_ENDPOINT"), "--cluster-namespace=cz01")
	join(other, os.Getenv("E2E_OTHER_ENDPOINT"))
})

func startLocalFleet() {
	program := BuildOperator()
	fleet := StartFleet(testfleet.ServerOptions{Name: "hub"}, testfleet.ServerOptions{Name: "cz01"}, testfleet.ServerOptions{Name: "cz02"})
	operator := Must(fleet.StartOperator(ctx, program))
	DeferCleanup(func() { Expect(operator.Log()).NotTo(ContainSubstring("DATA RACE")) })
	hub, member, other = fleet.Hub.Cluster, fleet.Members[0].Cluster, fleet.Members[1].Cluster
}

// join takes the address at which the hub reaches the cluster, if that is not its kubeconfig's.
func join(cluster *testfleet.Cluster, endpoint string, flags ...string) {
	if endpoint != "" {
		flags = append(flags, "--endpoint="+endpoint)
	}
	Must(hub.Kubectl(ctx, "", append([]string{"fleetauth", "join", cluster.Name, "--cluster-kubeconfig=" + cluster.Kubeconfig}, flags...)...))
}

func unjoin(cluster *testfleet.Cluster) {
	Must(hub.Kubectl(ctx, "", "fleetauth", "unjoin", cluster.Name, "--cluster-kubeconfig="+cluster.Kubeconfig))
}

// through returns the way into the member for a hub user.
func through(user string, groups ...string) *rest.Config {
	return testfleet.Via(hub.As(user, groups...), member.Name)
}
