// Tidies a log: drops repeats, splits lines at "|", and notes each line's length.
package main

import (
	"bytes"
	"strconv"

	"{{name}}-guest/weir"
)

type guest struct {
	header    string
	maxLength int
	previous  []byte
}

// configure reads the settings. A configured key that this function does not ask for is an error.
func configure(settings *weir.Settings) weir.Interceptor {
	g := &guest{
		header:    settings.Text("header", "length"),
		maxLength: settings.Integer("maxLength", 1<<20),
	}
	if g.maxLength < 1 {
		settings.Refuse("maxLength", "no event would pass", "write 1 or more")
	}
	return g
}

// Intercept decides whether to keep, change, drop or reject one event.
func (g *guest) Intercept(event weir.Event) weir.Outcome {
	body := event.Body
	if len(body) > g.maxLength {
		return weir.Reject("longer than maxLength")
	}
	if g.previous != nil && bytes.Equal(body, g.previous) {
		weir.Count("repeats", 1)
		return weir.Drop()
	}
	g.previous = body
	if bytes.HasPrefix(body, []byte("#")) {
		return weir.Keep()
	}
	if bytes.Contains(body, []byte("|")) {
		var parts []weir.Event
		for part := range bytes.SplitSeq(body, []byte("|")) {
			parts = append(parts, weir.Event{Headers: event.Headers, Body: part})
		}
		return weir.Replace(parts...)
	}
	return weir.SetHeaders(weir.Header{Name: g.header, Value: strconv.Itoa(len(body))})
}

// Stateless returns true if no outcome depends on earlier events. The agent then runs an instance on each core.
func (g *guest) Stateless() bool { return false }

func init() { weir.Register(configure) }

// The agent calls the guest's exported functions, so main never runs.
func main() {}
