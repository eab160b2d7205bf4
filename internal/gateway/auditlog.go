package gateway

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// auditStall is how long one write may take before the log counts as blocked.
	auditStall = time.Second
	// auditPrompt is how long a write may have been under way without a new request waiting for it.
	auditPrompt = 20 * time.Millisecond
	auditRetry  = 250 * time.Millisecond
	// maxAuditBacklog bounds the lines that are kept while the log takes none. Those of requests that
	// reached a member are always kept, and are bounded by the requests that were in flight.
	maxAuditBacklog = 4 << 20
)

var errAuditBlocked = errors.New("its output is blocked")

// auditLog writes lines in order, and keeps those that it cannot write until it can.
type auditLog struct {
	out io.Writer

	mu sync.Mutex
	// writing is the batch that is being written, if any, and next holds the lines that came since.
	writing, next *auditBatch
	// err is the error of the last write.
	err     error
	dropped int
}

type auditBatch struct {
	lines   []byte
	began   time.Time
	written chan struct{}
}

// failure says why no line can be written now. The caller holds the lock.
func (l *auditLog) failure() error {
	if l.err == nil && l.writing != nil && time.Since(l.writing.began) >= auditStall {
		return errAuditBlocked
	}
	return l.err
}

// ready fails while lines cannot be written. It waits for a write that is slow, but not yet stalled.
func (l *auditLog) ready() error {
	l.mu.Lock()
	batch, err := l.writing, l.failure()
	l.mu.Unlock()
	if err == nil && batch != nil && time.Since(batch.began) > auditPrompt {
		err = l.await(batch, auditStall-time.Since(batch.began))
	}
	if err != nil {
		return fmt.Errorf("this gateway cannot write its audit log, and admits nobody until it can: %w", err)
	}
	return nil
}

// write returns once the line is written, or has to wait in memory. A line that is not essential is
// dropped if too many wait.
func (l *auditLog) write(line []byte, essential bool) error {
	l.mu.Lock()
	err := l.failure()
	if l.next == nil {
		l.next = &auditBatch{written: make(chan struct{})}
	}
	batch := l.next
	if essential || len(batch.lines) < maxAuditBacklog {
		batch.lines = append(batch.lines, line...)
	} else {
		l.dropped++
	}
	if l.writing == nil {
		l.advance()
		go l.flush(batch)
	}
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.await(batch, auditStall)
}

func (l *auditLog) await(batch *auditBatch, limit time.Duration) error {
	select {
	case <-batch.written:
		return nil
	case <-time.After(limit):
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.err != nil {
			return l.err
		}
		go slog.Error("the audit log is blocked; requests are refused until it takes lines again")
		return errAuditBlocked
	}
}

// advance makes the next batch the one that is being written. The caller holds the lock.
func (l *auditLog) advance() *auditBatch {
	if l.writing, l.next = l.next, nil; l.writing != nil {
		l.writing.began = time.Now()
	}
	return l.writing
}

// flush writes until no line is left. It logs on other goroutines, since the log may be blocked too.
func (l *auditLog) flush(batch *auditBatch) {
	for batch != nil {
		n, err := l.out.Write(batch.lines)
		batch.lines = batch.lines[n:]
		l.mu.Lock()
		if err != nil && l.err == nil {
			go slog.Error("writing the audit log; requests are refused until that works", "err", err)
		}
		if l.err = err; err == nil {
			close(batch.written)
			if batch = l.advance(); l.dropped > 0 {
				go slog.Error("the audit log lacks lines of requests that were refused while it could not be written", "lines", l.dropped)
				l.dropped = 0
			}
		}
		l.mu.Unlock()
		if err != nil {
			time.Sleep(auditRetry)
		}
	}
}
