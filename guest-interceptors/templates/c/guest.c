// Tidies a log: drops repeats, splits lines at '|', and notes each line's length.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "weir/weir.h"

static const char *header;
static int64_t max_length;
static char *previous;
static size_t previous_size;

// Set this to true if no outcome depends on earlier events. The agent then runs an instance on each core.
const bool stateless = false;

// Reads the settings. A configured key that this function does not ask for is an error.
void configure(void) {
    header = weir_setting("header", "length");
    max_length = weir_integer_setting("maxLength", 1 << 20);
    if (max_length < 1) {
        weir_refuse("maxLength", "no event would pass", "write 1 or more");
    }
}

static void remember(weir_bytes body) {
    previous = realloc(previous, body.size + 1);
    if (previous == NULL) {
        weir_fail("out of memory");
    }
    previous_size = body.size;
    memcpy(previous, body.data, body.size);
}

static weir_outcome split(const weir_event *event) {
    const char *start = event->body.data, *end = start + event->body.size;
    size_t count = 1;
    for (const char *at = start; at < end; at++) {
        count += *at == '|';
    }
    weir_event *parts = weir_alloc(count * sizeof *parts);
    for (size_t i = 0; i < count; i++) {
        const char *stop = i + 1 < count ? memchr(start, '|', end - start) : end;
        parts[i] = *event;
        parts[i].body = (weir_bytes){start, stop - start};
        start = stop + (stop < end);
    }
    return weir_replace(parts, count);
}

// Decides whether to keep, change, drop or reject one event.
weir_outcome intercept(const weir_event *event) {
    weir_bytes body = event->body;
    if ((int64_t)body.size > max_length) {
        return weir_reject("longer than maxLength");
    }
    if (previous != NULL && weir_equal(body, (weir_bytes){previous, previous_size})) {
        weir_count("repeats", 1);
        return weir_drop();
    }
    remember(body);
    if (body.size > 0 && body.data[0] == '#') {
        return weir_keep();
    }
    if (memchr(body.data, '|', body.size) != NULL) {
        return split(event);
    }
    char length[24];
    snprintf(length, sizeof length, "%zu", body.size);
    return weir_set_headers(&(weir_header){weir_text(header), weir_text(length)}, 1);
}
