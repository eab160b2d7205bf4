package gateway

// shares divides a limit among callers. Nobody gets more than half of it, and its last fifth goes
// only to those who hold little, so that no caller and no few callers can keep the others out.
type shares struct {
	total    int
	byCaller map[string]int
}

// fewSlots is what counts as little under a small limit.
const fewSlots = 3

// take reports whether a caller may hold an amount more, and then counts it.
func (s *shares) take(caller string, amount, limit int) bool {
	held := s.byCaller[caller]
	little := held < max(limit/100, fewSlots)
	if s.total+amount > limit || !little && (held+amount > limit/2 || s.total+amount > limit-limit/5) {
		return false
	}
	if s.byCaller == nil {
		s.byCaller = map[string]int{}
	}
	s.total, s.byCaller[caller] = s.total+amount, held+amount
	return true
}

func (s *shares) give(caller string, amount int) {
	if s.total -= amount; s.byCaller[caller] == amount {
		delete(s.byCaller, caller)
	} else {
		s.byCaller[caller] -= amount
	}
}
