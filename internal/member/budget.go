package member

import (
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
)

// What members may make the operator hold. Each has some memory of its own, which no other can take;
// beyond that they draw on one pool, so that many hostile members together cannot exhaust the process.
const (
	ownMemory    = 4 << 20
	maxMemory    = 256 << 20
	pooledMemory = 768 << 20
)

// budget bounds the memory that one member takes for one purpose.
type budget struct {
	pool *semaphore.Weighted

	mu   sync.Mutex
	used int64
}

// charge is one holder's part of a budget. It is not safe for concurrent use.
type charge struct {
	budget *budget
	held   int64
}

// set changes the number of bytes that are held. It fails only when that grows.
func (c *charge) set(bytes int64) error {
	b := c.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.used + bytes - c.held
	switch drawn := max(used-ownMemory, 0) - max(b.used-ownMemory, 0); {
	case used > maxMemory:
		return invalidf("it takes more than the %d MiB that one member may", maxMemory>>20)
	case drawn < 0:
		b.pool.Release(-drawn)
	case !b.pool.TryAcquire(drawn):
		return fmt.Errorf("it is large, and the %d MiB that all large members share are in use", pooledMemory>>20)
	}
	b.used, c.held = used, bytes
	return nil
}

func (c *charge) release() { _ = c.set(0) }
