package buildkit

import (
	"strings"

	"github.com/moby/buildkit/client"
	"github.com/opencontainers/go-digest"
)

// tail is the end of a log. It is read only once its writer has ended.
type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	const kept = 16 << 10
	t.data = append(t.data, p...)
	t.data = t.data[max(0, len(t.data)-kept):]
	return len(p), nil
}

func (t *tail) lastLines(n int) string {
	lines := strings.Split(strings.TrimSpace(string(t.data)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// steps follows one solve.
type steps struct {
	logs map[digest.Digest]*tail
	// failed is the first step that failed by itself.
	failed *client.Vertex
}

// follow runs solve, which must close the channel, and reports each step as it starts.
func follow(started func(step string), solve func(chan *client.SolveStatus) error) (*steps, error) {
	s := &steps{logs: map[digest.Digest]*tail{}}
	statuses := make(chan *client.SolveStatus)
	result := make(chan error, 1)
	go func() { result <- solve(statuses) }()
	for status := range statuses {
		for _, v := range status.Vertexes {
			if v.Started != nil && v.Completed == nil && started != nil {
				started(nameOf(v))
			}
			if s.failed == nil && v.Error != "" && !strings.Contains(v.Error, "context canceled") {
				s.failed = v
			}
		}
		for _, log := range status.Logs {
			if s.logs[log.Vertex] == nil {
				s.logs[log.Vertex] = &tail{}
			}
			_, _ = s.logs[log.Vertex].Write(log.Data)
		}
	}
	return s, <-result
}

const linesShown = 40

// failedLog is the failed step's name and the end of its output, to follow an error's text.
func (s *steps) failedLog() string {
	if s.failed == nil || s.logs[s.failed.Digest] == nil {
		return ""
	}
	return "\nthe log of " + nameOf(s.failed) + ":\n" + s.logs[s.failed.Digest].lastLines(linesShown)
}

// nameOf is cut short, since a RUN step's name is its whole script.
func nameOf(step *client.Vertex) string {
	const longest = 60
	name := []rune(strings.Join(strings.Fields(step.Name), " "))
	if len(name) > longest {
		return string(name[:longest]) + "..."
	}
	return string(name)
}

// output is all that a solve with one command printed.
func (s *steps) output() string {
	var text string
	for _, log := range s.logs {
		text += log.lastLines(linesShown)
	}
	return text
}
