// Package weir connects a Go guest to the agent. It implements the world "interceptor" of wit/interceptor.wit.
package weir

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// An Interceptor is a configured guest. If the guest has a method Close(), that method runs when the agent shuts the
// instance down cleanly.
type Interceptor interface {
	Intercept(Event) Outcome
	Stateless() bool
}

// Register sets the function that creates the guest. Call Register from init.
func Register(configure func(*Settings) Interceptor) { newGuest = configure }

// A Header is a named piece of UTF-8 text.
type Header struct{ Name, Value string }

// An Event is the guest's own copy of an event, which the guest may keep or change. Changes reach the agent only
// through Replace.
type Event struct {
	Headers []Header
	// Body need not be UTF-8, and is never nil.
	Body []byte
}

// Header returns a header's value, and whether the event has the header.
func (e Event) Header(name string) (string, bool) {
	for _, header := range e.Headers {
		if header.Name == name {
			return header.Value, true
		}
	}
	return "", false
}

// An Outcome is what becomes of one event.
type Outcome struct {
	kind    uint32
	headers []Header
	events  []Event
	reason  string
}

// The cases of the contract's variant "outcome", in the contract's order.
const (
	keep = iota
	setHeaders
	replace
	discard
	reject
)

// Keep passes the event on as it arrived.
func Keep() Outcome { return Outcome{kind: keep} }

// SetHeaders passes the event on with these headers set. The event keeps its other headers.
func SetHeaders(headers ...Header) Outcome { return Outcome{kind: setHeaders, headers: headers} }

// Replace replaces the event with these events. The new events have only the headers given here.
func Replace(events ...Event) Outcome { return Outcome{kind: replace, events: events} }

// Drop discards the event on purpose.
func Drop() Outcome { return Outcome{kind: discard} }

// Reject sends the event to the dead letters.
func Reject(reason string) Outcome { return Outcome{kind: reject, reason: reason} }

// Settings are the keys under the interceptor's name. The first problem with them is reported to the operator.
type Settings struct {
	values  Event
	known   []string
	problem string
}

// Text returns a key's value, or the fallback if the key is not set.
func (s *Settings) Text(key, fallback string) string {
	s.known = append(s.known, key)
	if value, found := s.values.Header(key); found {
		return value
	}
	return fallback
}

// Integer returns a key's value as a whole number, or the fallback if the key is not set.
func (s *Settings) Integer(key string, fallback int) int {
	text := s.Text(key, strconv.Itoa(fallback))
	number, err := strconv.Atoi(text)
	if err != nil {
		s.Refuse(key, `"`+text+`" is not a whole number`, "")
		return fallback
	}
	return number
}

// Refuse stops the guest from being used. The agent shows the problem, and any help, at the key's file and line.
func (s *Settings) Refuse(key, problem, help string) {
	if help != "" {
		problem += "\nhelp: " + help
	}
	if s.problem == "" {
		s.problem = key + ": " + problem
	}
}

// A Level is the severity of a log message.
type Level uint32

// The agent hides Debug messages by default.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Log writes to the agent's log.
func Log(level Level, message string) { hostLog(uint32(level), valid(message)) }

// Count adds to a counter that the agent reports among its metrics. Keep to a small, fixed set of names.
func Count(name string, amount uint64) { hostCount(valid(name), amount) }

// Now returns milliseconds since the epoch.
//
//go:wasmimport weir:interceptor/host@1.0.0 now
func Now() int64

// Random returns 64 random bits.
//
//go:wasmimport weir:interceptor/host@1.0.0 random
func Random() uint64

// TimeZone returns the name of the agent's zone.
func TimeZone() string {
	hostTimeZone(unsafe.Pointer(&answer))
	defer rewind()
	return string(view[byte](span{answer[0], answer[1]}))
}

// UTCOffset returns the seconds east of UTC in a zone at an instant, and whether there is such a zone.
func UTCOffset(zone string, epochSeconds int64) (int, bool) {
	answer = [3]uint32{}
	hostUTCOffset(valid(zone), epochSeconds, unsafe.Pointer(&answer))
	return int(int32(answer[1])), answer[0] != 0
}

// AgentInfo returns a fact about the agent: "name", "hostname", "fqdn" or "ip".
func AgentInfo(key string) (string, bool) {
	fact, found := optionalBytes(hostAgentInfo, key)
	return string(fact), found
}

// ReadData returns the file that the configuration grants with wasm.data.<name>.
func ReadData(name string) ([]byte, bool) { return optionalBytes(hostReadData, name) }

// The rest of this file implements the component model's canonical ABI, whose addresses have 32 bits. Go's pointers
// have 64.

//go:wasmimport weir:interceptor/host@1.0.0 log
func hostLog(level uint32, message string)

//go:wasmimport weir:interceptor/host@1.0.0 count
func hostCount(name string, amount uint64)

//go:wasmimport weir:interceptor/host@1.0.0 time-zone
func hostTimeZone(answer unsafe.Pointer)

//go:wasmimport weir:interceptor/host@1.0.0 utc-offset
func hostUTCOffset(zone string, epochSeconds int64, answer unsafe.Pointer)

//go:wasmimport weir:interceptor/host@1.0.0 agent-info
func hostAgentInfo(key string, answer unsafe.Pointer)

//go:wasmimport weir:interceptor/host@1.0.0 read-data
func hostReadData(name string, answer unsafe.Pointer)

type span struct{ address, length uint32 }

// A pair is a header, a setting or an event.
type pair struct{ first, second span }

type variant struct {
	kind  uint32
	value span
}

var (
	newGuest func(*Settings) Interceptor
	guest    Interceptor
	// The agent gets the addresses of answer and result, so both are global: Go may move a stack.
	answer [3]uint32
	result variant
	// The garbage collector does not see a span as a pointer, so held keeps the spans' memory alive until the next call.
	held []unsafe.Pointer
)

//go:wasmexport weir:interceptor/events@1.0.0#configure
func configure(address, length uint32) unsafe.Pointer {
	defer reportPanic()
	settings := Settings{values: Event{Headers: liftHeaders(span{address, length})}}
	rewind()
	guest = newGuest(&settings)
	for _, setting := range settings.values.Headers {
		if !slices.Contains(settings.known, setting.Name) {
			settings.Refuse(setting.Name, "no such setting", "the keys are: "+strings.Join(settings.known, ", "))
		}
	}
	if settings.problem != "" {
		result = variant{1, lowerText(settings.problem)}
	} else if guest.Stateless() {
		result.value.address = 1
	}
	return unsafe.Pointer(&result)
}

//go:wasmexport weir:interceptor/events@1.0.0#intercept
func intercept(address, length uint32) unsafe.Pointer {
	defer reportPanic()
	clear(held)
	held = held[:0]
	events := make([]Event, length)
	for i, event := range view[pair](span{address, length}) {
		events[i] = Event{liftHeaders(event.first), append([]byte{}, view[byte](event.second)...)}
	}
	rewind()
	outcomes := make([]variant, length)
	for i, event := range events {
		outcomes[i] = lowerOutcome(guest.Intercept(event))
	}
	result.value = lowerList(outcomes)
	return unsafe.Pointer(&result.value)
}

//go:wasmexport weir:interceptor/events@1.0.0#close
func closeGuest() {
	defer reportPanic()
	if closer, can := guest.(interface{ Close() }); can {
		closer.Close()
	}
}

// reportPanic logs a panic's message and place in one line. The runtime would bury both in a dump of the stack.
func reportPanic() {
	var message string
	switch cause := recover().(type) {
	case nil:
		return
	case error:
		message = cause.Error()
	case string:
		message = cause
	default:
		panic(cause)
	}
	for depth := 1; ; depth++ {
		caller, file, line, found := runtime.Caller(depth)
		if !found || !strings.HasPrefix(runtime.FuncForPC(caller).Name(), "runtime.") {
			Log(Error, "panic at "+file+":"+strconv.Itoa(line)+": "+message)
			os.Exit(2)
		}
	}
}

func optionalBytes(ask func(string, unsafe.Pointer), name string) ([]byte, bool) {
	answer = [3]uint32{}
	ask(valid(name), unsafe.Pointer(&answer))
	defer rewind()
	return slices.Clone(view[byte](span{answer[1], answer[2]})), answer[0] != 0
}

func view[T any](s span) []T {
	if s.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, s.address)), s.length)
}

func liftHeaders(s span) []Header {
	headers := make([]Header, s.length)
	for i, header := range view[pair](s) {
		headers[i] = Header{string(view[byte](header.first)), string(view[byte](header.second))}
	}
	return headers
}

func lowerOutcome(outcome Outcome) variant {
	lowered := variant{kind: outcome.kind}
	switch outcome.kind {
	case setHeaders:
		lowered.value = lowerHeaders(outcome.headers)
	case replace:
		events := make([]pair, len(outcome.events))
		for i, event := range outcome.events {
			// The body is copied, since the guest may reuse its buffer for the next event.
			events[i] = pair{lowerHeaders(event.Headers), lowerList(slices.Clone(event.Body))}
		}
		lowered.value = lowerList(events)
	case reject:
		lowered.value = lowerText(outcome.reason)
	}
	return lowered
}

func lowerHeaders(headers []Header) span {
	lowered := make([]pair, len(headers))
	for i, header := range headers {
		lowered[i] = pair{lowerText(header.Name), lowerText(header.Value)}
	}
	return lowerList(lowered)
}

func lowerText(text string) span {
	text = valid(text)
	return lowerList(unsafe.Slice(unsafe.StringData(text), len(text)))
}

func lowerList[T any](items []T) span {
	if len(items) == 0 {
		return span{}
	}
	start := unsafe.Pointer(&items[0])
	held = append(held, start)
	return span{uint32(uintptr(start)), uint32(len(items))}
}

// valid replaces bytes that are not UTF-8. The contract's strings must be UTF-8, and Go's strings may hold any bytes.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// The agent writes into an arena outside Go's heap. The heap cannot serve, because the agent allocates before Go's
// runtime has started, and also at moments when the guest may not call the agent. A garbage collection at such a moment
// would call the agent to read the clock.
var arena struct{ base, next, end uintptr }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// Memory that was allocated before init belongs to the WASI adapter, and is never reused.
func init() { arena.base = arena.next }

func rewind() { arena.next = arena.base }

//go:wasmexport cabi_realloc
func realloc(old, oldSize, align, size uintptr) uintptr {
	const page = 1 << 16
	address := (arena.next + align - 1) &^ (align - 1)
	if address == 0 || address+size > arena.end {
		room := (max(2*(arena.end-arena.base), size) + page) &^ (page - 1)
		if address = uintptr(sbrk(room)); address == 0 {
			return ^uintptr(0)
		}
		arena.base, arena.end = address, address+room
	}
	arena.next = address + size
	copy(view[byte](span{uint32(address), uint32(size)}), view[byte](span{uint32(old), uint32(oldSize)}))
	return address
}
