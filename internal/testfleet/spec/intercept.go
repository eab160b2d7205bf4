package spec

import (
	. "github.com/onsi/ginkgo/v2"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// Intercept is testfleet.Server.Intercept for one spec.
func Intercept(server *testfleet.Server, handle testfleet.Interceptor) string {
	address, stop := server.Intercept(handle)
	DeferCleanup(stop)
	return address
}
