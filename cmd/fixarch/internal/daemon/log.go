package daemon

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fixarch/fixarch/internal/text"
)

const (
	waitingLines = 4096
	maxLineBytes = 1024
	flushTime    = time.Second
)

// Log never keeps a request waiting. If nobody reads it, lines are dropped and counted.
type Log struct {
	lines   chan string
	dropped atomic.Int64
	closing chan struct{}
	ended   chan struct{}
}

// NewLog calls show with one line at a time.
func NewLog(show func(line string)) *Log {
	l := &Log{lines: make(chan string, waitingLines), closing: make(chan struct{}), ended: make(chan struct{})}
	go l.run(show)
	return l
}

func (l *Log) run(show func(line string)) {
	defer close(l.ended)
	for {
		select {
		case line := <-l.lines:
			show(line)
		case <-l.closing:
			if len(l.lines) == 0 {
				return
			}
		}
		if len(l.lines) == 0 && l.dropped.Load() > 0 {
			show(fmt.Sprintf("warning: the log was not read in time, and lacks %s",
				text.Plural(int(l.dropped.Swap(0)), "line")))
		}
	}
}

// Print adds a line, which may have a client's text in it.
func (l *Log) Print(line string) {
	if len(line) > maxLineBytes {
		line = line[:maxLineBytes] + "..."
	}
	select {
	case l.lines <- text.OneLine(line):
	default:
		l.dropped.Add(1)
	}
}

// Write is Print for the standard library's logger.
func (l *Log) Write(line []byte) (int, error) {
	l.Print(strings.TrimSpace(string(line)))
	return len(line), nil
}

// Close waits a moment for the lines that are left.
func (l *Log) Close() {
	close(l.closing)
	select {
	case <-l.ended:
	case <-time.After(flushTime):
	}
}

// warnings prints a failure that lasts only once.
type warnings struct {
	log *Log

	mu   sync.Mutex
	last string
}

func (w *warnings) note(err error, consequence string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil {
		w.last = ""
		return
	}
	if err.Error() != w.last {
		w.last = err.Error()
		w.log.Print("warning: " + w.last + "; " + consequence)
	}
}
