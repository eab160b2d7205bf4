package operator

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/fleetauth/fleetauth/internal/index"
)

const (
	// collectorMembers is the size of fleet at which the heap's headroom is half of Go's default.
	collectorMembers = 300
	minGCPercent     = 25
)

// paceCollector shrinks the garbage collector's headroom as the fleet grows, unless GOGC is set.
// Most of a large fleet's heap is its members' connections, which never become garbage, and Go's
// default would reserve as much again. A small fleet keeps the default, which serves requests faster.
func paceCollector(ctx context.Context, fleet *index.Index) {
	if os.Getenv("GOGC") != "" {
		return
	}
	ticker := time.NewTicker(10 * time.Second)
	defer ticker.Stop()
	for percent := 100; ; {
		if next := max(minGCPercent, 100*collectorMembers/(collectorMembers+len(fleet.Members()))); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
