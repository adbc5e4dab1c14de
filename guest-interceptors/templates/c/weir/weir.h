// The library that connects a C guest to the agent. It implements the world "interceptor" of wit/interceptor.wit.
//
// An event's memory is valid until the end of its batch. The functions here copy their arguments, so arguments may be
// on the stack. All text must be UTF-8, but a body may hold any bytes.

#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A view of some bytes. The bytes are not terminated by a NUL.
typedef struct {
    const char *data;
    size_t size;
} weir_bytes;

typedef struct {
    weir_bytes name, value;
} weir_header;

typedef struct {
    const weir_header *headers;
    size_t header_count;
    weir_bytes body;
} weir_event;

// What becomes of one event. Make an outcome with weir_keep, weir_set_headers, weir_replace, weir_drop or weir_reject,
// and return the outcome before the batch ends.
typedef struct {
    uint32_t kind;
    const void *items;
    size_t count;
} weir_outcome;

// The guest must define stateless, configure and intercept.
extern const bool stateless;
void configure(void);
weir_outcome intercept(const weir_event *event);
// The guest may define retire, which runs when the agent shuts the instance down cleanly.
void retire(void);

// Passes the event on as it arrived.
weir_outcome weir_keep(void);
// Passes the event on with these headers set. The event keeps its other headers.
weir_outcome weir_set_headers(const weir_header *headers, size_t count);
// Replaces the event with these events. The new events have only the headers given here.
weir_outcome weir_replace(const weir_event *events, size_t count);
// Discards the event on purpose.
weir_outcome weir_drop(void);
// Sends the event to the dead letters.
weir_outcome weir_reject(const char *reason);

// Returns a key's value, or the fallback if the key is not set. The value is valid for as long as the guest runs.
const char *weir_setting(const char *key, const char *fallback);
int64_t weir_integer_setting(const char *key, int64_t fallback);
// Stops the guest from being used. The agent shows the problem at the key's file and line. The help may be NULL.
void weir_refuse(const char *key, const char *problem, const char *help);

// Returns a header's value, or NULL if the event has no such header.
const weir_bytes *weir_find_header(const weir_event *event, const char *name);
// Returns a view of a string, without its NUL.
weir_bytes weir_text(const char *text);
bool weir_equal(weir_bytes one, weir_bytes other);
// Allocates memory that is freed at the end of the batch. Never returns NULL.
void *weir_alloc(size_t size);
// Ends this instance, with a message for the operator.
_Noreturn void weir_fail(const char *message);

typedef enum { WEIR_DEBUG, WEIR_INFO, WEIR_WARN, WEIR_ERROR } weir_level;
void weir_log(weir_level level, const char *message);
// Adds to a counter that the agent reports among its metrics. Keep to a small, fixed set of names.
void weir_count(const char *name, uint64_t amount);
// Returns the time in milliseconds since the epoch.
int64_t weir_now(void);
uint64_t weir_random(void);
// Stores a zone's offset at an instant, in seconds east of UTC. Returns false if there is no such zone.
bool weir_utc_offset(const char *zone, int64_t epoch_seconds, int32_t *offset);

// Each of the next three functions returns bytes that end with a NUL, and that the caller must free.
//
// Returns the name of the agent's time zone.
char *weir_time_zone(void);
// Returns the agent's "name", "hostname", "fqdn" or "ip", or NULL if the agent does not know the key.
char *weir_agent_info(const char *key);
// Returns the contents of the file that the key wasm.data.<name> grants, or NULL if there is no such key.
char *weir_read_data(const char *name, size_t *size);

#endif
