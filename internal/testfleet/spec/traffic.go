package spec

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	"k8s.io/client-go/rest"

	"github.com/fleetauth/fleetauth/internal/testfleet"
)

// NoAnswer is the status that Traffic counts for a request that got none.
const NoAnswer = 0

// Traffic gets a path steadily until the spec ends. It returns a function that counts the statuses so far.
func Traffic(config *rest.Config, path string) func() map[int]int {
	ctx, stop := context.WithTimeout(context.Background(), 10*time.Minute)
	var running sync.WaitGroup
	var mu sync.Mutex
	codes := map[int]int{}
	running.Go(func() {
		ticker := time.NewTicker(50 * time.Millisecond)
		defer ticker.Stop()
		for ; ctx.Err() == nil; <-ticker.C {
			bounded, cancel := context.WithTimeout(ctx, 15*time.Second)
			response, _ := testfleet.Request(bounded, config, http.MethodGet, path, nil, "")
			cancel()
			mu.Lock()
			if ctx.Err() == nil {
				codes[response.Code]++
			}
			mu.Unlock()
		}
	})
	DeferCleanup(func() {
		stop()
		running.Wait()
	})
	return func() map[int]int {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(codes)
	}
}
