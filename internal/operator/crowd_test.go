package operator_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/api/v1alpha1"
	"github.com/fleetauth/fleetauth/internal/testfleet"
	. "github.com/fleetauth/fleetauth/internal/testfleet/spec"
)

var _ = Describe("A thousand people who arrive together on two replicas", func() {
	It("all get in by name, in few writes", func() {
		var writes atomic.Int32
		address := inFront(m1, func(r *http.Request) bool {
			if r.Method == http.MethodPut {
				writes.Add(1)
			}
			return false
		})
		replicas := []*testfleet.Operator{start("--leader-elect"), run(Must(hub.OperatorConfig(ctx)), "--leader-elect")}
		serve(replicas...)
		declare(m1, func(c *v1alpha1.Cluster) { c.Spec.APIEndpoint = "https://" + address })
		binding := FleetBinding("m1", "", Role("view"))
		binding.Spec.Subjects[0] = v1alpha1.Subject{Kind: "Group", Name: "crowd"}
		AwaitReady(hub, Create(hub, binding))
		// The hub's own certificate spares making a thousand logins.
		arrive := func(replica int, user string) error {
			login := Must(hub.OwnPort(ctx, replicas[replica].Gateway, ""))
			login.TLSClientConfig = rest.TLSClientConfig{CAData: login.CAData, CertData: hub.FrontProxy.Cert, KeyData: hub.FrontProxy.Key}
			response, err := testfleet.Request(ctx, testfleet.Via(login, "m1"), http.MethodPost, "/apis/authentication.k8s.io/v1/selfsubjectreviews",
				http.Header{"X-Remote-User": {user}, "X-Remote-Group": {"crowd"}, "Content-Type": {"application/json"}}, "{}")
			if err == nil && !strings.Contains(response.Body, `"fleetauth:user:`+user+`"`) {
				return fmt.Errorf("%s got: %s", user, response.Body)
			}
			return err
		}
		for replica := range replicas {
			Eventually(arrive).WithArguments(replica, "scout").Should(Succeed())
		}

		var crowd errgroup.Group
		crowd.SetLimit(50)
		writes.Store(0)
		for i, user := range Numbered("person", 1000) {
			crowd.Go(func() error { return arrive(i%2, user) })
		}
		Expect(crowd.Wait()).To(Succeed())
		AddReportEntry("writes for 1,000 people", writes.Load())
		Expect(writes.Load()).To(BeNumerically("<", 200))
		Consistently(writes.Load).Should(Equal(writes.Load()))
	})
})
