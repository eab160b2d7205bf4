package member

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const (
	// slots is how many writes of one lane are in flight while the member answers promptly.
	slots = 8
	// spareSlots of them are kept for queues that have nothing in flight.
	spareSlots = 2
	// slowAfter is when a write gives its slot up, though it has not ended.
	slowAfter = 400 * time.Millisecond
	// maxPerQueue bounds one queue's writes in flight, the slow ones too.
	maxPerQueue = 16
)

// The lanes, which do not wait for each other.
const (
	// removals may take access away: deletions, updates, and the impersonator's ClusterRoles.
	removals = iota
	additions
	retries
)

// maxPerLane bounds each lane's writes in flight, the slow ones too. Slots come free no faster than
// writes time out, so removals never reach theirs.
var maxPerLane = [...]int{removals: slots * int(writeTimeout/slowAfter+1), additions: 32, retries: 16}

// scheduler decides which writes to a member go next, so that a removal never waits for other work.
// Each lane has a queue for each FleetBinding. The queue with the fewest writes in flight goes first,
// and among equals the one whose work is newest, and then the shortest.
type scheduler struct {
	// lock is held by whoever calls a method.
	lock  sync.Locker
	start func(*job)
	lanes [len(maxPerLane)]lane
}

type lane struct {
	// waiting holds each queue's writes, the newest first.
	waiting map[string][]*job
	// running counts each queue's writes in flight.
	running map[string]int
	// slots holds every write in flight, with the timer that frees its slot, or nil once that is done.
	slots map[*job]*time.Timer
	busy  int
}

func laneOf(w *job) int {
	switch {
	case w.failure != nil:
		return retries
	case w.change.ResourceVersion != "" || w.queue == "":
		return removals
	}
	return additions
}

// clear drops the writes that have not started.
func (s *scheduler) clear() {
	for i := range s.lanes {
		s.lanes[i].waiting = nil
	}
}

// queue replaces the writes that have not started.
func (s *scheduler) queue(writes []*job) {
	s.clear()
	slices.SortStableFunc(writes, func(a, b *job) int { return b.since.Compare(a.since) })
	for _, w := range writes {
		l := &s.lanes[laneOf(w)]
		if l.waiting == nil {
			l.waiting = map[string][]*job{}
		}
		l.waiting[w.queue] = append(l.waiting[w.queue], w)
	}
	for i := range s.lanes {
		s.fill(i)
	}
}

func (s *scheduler) fill(i int) {
	l := &s.lanes[i]
	for l.busy < slots && len(l.slots) < maxPerLane[i] && len(l.waiting) > 0 {
		w := l.next()
		if running := l.running[w.queue]; running >= maxPerQueue || running > 0 && l.busy >= slots-spareSlots {
			return
		}
		if l.waiting[w.queue] = l.waiting[w.queue][1:]; len(l.waiting[w.queue]) == 0 {
			delete(l.waiting, w.queue)
		}
		if l.slots == nil {
			l.slots, l.running = map[*job]*time.Timer{}, map[string]int{}
		}
		var timer *time.Timer
		timer = time.AfterFunc(slowAfter, func() {
			s.lock.Lock()
			defer s.lock.Unlock()
			if l.slots[w] == timer {
				l.slots[w] = nil
				l.busy--
				s.fill(i)
			}
		})
		l.slots[w], w.running = timer, true
		l.busy++
		l.running[w.queue]++
		s.start(w)
	}
}

func (l *lane) next() (best *job) {
	for name, writes := range l.waiting {
		if best == nil || cmp.Or(
			cmp.Compare(l.running[name], l.running[best.queue]), best.since.Compare(writes[0].since), cmp.Compare(len(writes), len(l.waiting[best.queue])),
		) < 0 {
			best = writes[0]
		}
	}
	return best
}

// release frees the place of a write that has ended.
func (s *scheduler) release(w *job) {
	w.running = false
	for i := range s.lanes {
		l := &s.lanes[i]
		timer, here := l.slots[w]
		if !here {
			continue
		}
		if delete(l.slots, w); timer != nil {
			timer.Stop()
			l.busy--
		}
		if l.running[w.queue]--; l.running[w.queue] == 0 {
			delete(l.running, w.queue)
		}
		s.fill(i)
	}
}
