package controllers

import (
	"slices"
	"sync"

	"github.com/fleetauth/fleetauth/internal/index"
)

// claims says which Cluster each member belongs to. The statuses say the same, but two workers that
// read them from a cache could both find a member free.
type claims struct {
	mu       sync.Mutex
	identity map[string]string
	// lines holds, for each identity, the Clusters that lead to it. The first is its holder.
	lines map[string][]string
}

func newClaims(members []index.Member) *claims {
	c := &claims{identity: map[string]string{}, lines: map[string][]string{}}
	slices.SortStableFunc(members, func(a, b index.Member) int {
		return a.Object.CreationTimestamp.Compare(b.Object.CreationTimestamp.Time)
	})
	for _, m := range members {
		c.claim(m.Name, m.Object.Status.Identity)
	}
	return c
}

// claim notes that a Cluster leads to the member with an identity, or to none. It returns that
// member's holder, and the Clusters that still lead to the member which this one has left.
func (c *claims) claim(cluster, identity string) (holder string, waiting []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if left := c.identity[cluster]; left != identity {
		waiting = slices.DeleteFunc(slices.Clone(c.lines[left]), func(name string) bool { return name == cluster })
		if c.lines[left] = waiting; len(waiting) == 0 {
			delete(c.lines, left)
		}
		delete(c.identity, cluster)
		if identity != "" {
			c.identity[cluster], c.lines[identity] = identity, append(c.lines[identity], cluster)
		}
	}
	if identity != "" {
		holder = c.lines[identity][0]
	}
	return holder, waiting
}
