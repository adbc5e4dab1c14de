// Implements weir.h over the component model's canonical ABI. The structs of weir.h have the memory layout of the
// contract's records, so events need no conversion.

#include "weir.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define IMPORT(name) __attribute__((import_module("weir:interceptor/host@1.0.0"), import_name(name)))
#define EXPORT(name) __attribute__((export_name(name)))
#define EVENTS "weir:interceptor/events@1.0.0#"

// The cases of the contract's variant "outcome", in the contract's order.
enum { KEEP, SET_HEADERS, REPLACE, DISCARD, REJECT };

typedef struct {
    bool is_some;
    char *data;
    size_t size;
} optional_bytes;

IMPORT("log") void weir_host_log(weir_level, const char *, size_t);
IMPORT("count") void weir_host_count(const char *, size_t, uint64_t);
IMPORT("now") int64_t weir_host_now(void);
IMPORT("time-zone") void weir_host_time_zone(void *);
IMPORT("utc-offset") void weir_host_utc_offset(const char *, size_t, int64_t, void *);
IMPORT("random") uint64_t weir_host_random(void);
IMPORT("agent-info") void weir_host_agent_info(const char *, size_t, optional_bytes *);
IMPORT("read-data") void weir_host_read_data(const char *, size_t, optional_bytes *);

// Memory

typedef struct block {
    struct block *earlier;
    size_t used, size;
    _Alignas(max_align_t) char bytes[];
} block;

static block *arena;
// Between calls, the agent allocates only for the next batch, so that memory comes from the arena. At other times the
// WASI adapter may allocate memory that it keeps, so that memory comes from the heap.
static bool is_between_calls;

static void *resize(void *old, size_t size) {
    void *memory = realloc(old, size);
    if (memory == NULL) {
        weir_fail("out of memory");
    }
    return memory;
}

void *weir_alloc(size_t size) {
    const size_t least = 1 << 16, mask = _Alignof(max_align_t) - 1;
    if (size > SIZE_MAX / 2) {
        weir_fail("out of memory");
    }
    size = (size + mask) & ~mask;
    if (arena == NULL || size > arena->size - arena->used) {
        size_t room = size > least ? size : least;
        block *fresh = resize(NULL, sizeof(block) + room);
        *fresh = (block){arena, 0, room};
        arena = fresh;
    }
    arena->used += size;
    return arena->bytes + arena->used - size;
}

EXPORT("cabi_realloc") void *weir_export_realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)align;
    if (!is_between_calls) {
        return resize(old, size + 1); // With room for a NUL.
    }
    void *memory = weir_alloc(size);
    return old_size == 0 ? memory : memcpy(memory, old, old_size < size ? old_size : size);
}

// Events

weir_bytes weir_text(const char *text) { return (weir_bytes){text, strlen(text)}; }

bool weir_equal(weir_bytes one, weir_bytes other) {
    return one.size == other.size && (one.size == 0 || memcmp(one.data, other.data, one.size) == 0);
}

const weir_bytes *weir_find_header(const weir_event *event, const char *name) {
    for (size_t i = 0; i < event->header_count; i++) {
        if (weir_equal(event->headers[i].name, weir_text(name))) {
            return &event->headers[i].value;
        }
    }
    return NULL;
}

static weir_bytes copy(weir_bytes bytes) {
    return (weir_bytes){bytes.size == 0 ? "" : memcpy(weir_alloc(bytes.size), bytes.data, bytes.size), bytes.size};
}

static weir_header *copy_headers(const weir_header *headers, size_t count) {
    weir_header *copies = weir_alloc(count * sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        copies[i] = (weir_header){copy(headers[i].name), copy(headers[i].value)};
    }
    return copies;
}

weir_outcome weir_keep(void) { return (weir_outcome){KEEP, NULL, 0}; }

weir_outcome weir_set_headers(const weir_header *headers, size_t count) {
    return (weir_outcome){SET_HEADERS, copy_headers(headers, count), count};
}

weir_outcome weir_replace(const weir_event *events, size_t count) {
    weir_event *copies = weir_alloc(count * sizeof *copies);
    for (size_t i = 0; i < count; i++) {
        weir_event event = events[i];
        copies[i] = (weir_event){copy_headers(event.headers, event.header_count), event.header_count, copy(event.body)};
    }
    return (weir_outcome){REPLACE, copies, count};
}

weir_outcome weir_drop(void) { return (weir_outcome){DISCARD, NULL, 0}; }

weir_outcome weir_reject(const char *reason) {
    weir_bytes text = copy(weir_text(reason));
    return (weir_outcome){REJECT, text.data, text.size};
}

// Settings

static const weir_header *settings;
static size_t setting_count;
static bool *was_asked_for;
static char *known_keys, *refusal;

static void append(char **text, const char *more) {
    size_t size = *text == NULL ? 0 : strlen(*text);
    *text = resize(*text, size + strlen(more) + 1);
    strcpy(*text + size, more);
}

// Terminates a string that the agent wrote during a call. weir_export_realloc left room for the NUL.
static char *terminated(const char *data, size_t size) {
    char *text = (char *)data;
    text[size] = '\0';
    return text;
}

const char *weir_setting(const char *key, const char *fallback) {
    append(&known_keys, known_keys == NULL ? "the keys are: " : ", ");
    append(&known_keys, key);
    for (size_t i = 0; i < setting_count; i++) {
        if (weir_equal(settings[i].name, weir_text(key))) {
            was_asked_for[i] = true;
            return terminated(settings[i].value.data, settings[i].value.size);
        }
    }
    return fallback;
}

int64_t weir_integer_setting(const char *key, int64_t fallback) {
    const char *text = weir_setting(key, NULL);
    if (text == NULL) {
        return fallback;
    }
    char *end, *problem = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (errno == 0 && end != text && *end == '\0') {
        return number;
    }
    append(&problem, "\"");
    append(&problem, text);
    append(&problem, "\" is not a whole number");
    weir_refuse(key, problem, NULL);
    free(problem);
    return fallback;
}

void weir_refuse(const char *key, const char *problem, const char *help) {
    if (refusal != NULL) {
        return;
    }
    append(&refusal, key);
    append(&refusal, ": ");
    append(&refusal, problem);
    if (help != NULL) {
        append(&refusal, "\nhelp: ");
        append(&refusal, help);
    }
}

// What the guest asks of the agent

void weir_log(weir_level level, const char *message) { weir_host_log(level, message, strlen(message)); }

void weir_fail(const char *message) {
    weir_log(WEIR_ERROR, message);
    __builtin_trap();
}

void weir_count(const char *name, uint64_t amount) { weir_host_count(name, strlen(name), amount); }

int64_t weir_now(void) { return weir_host_now(); }

uint64_t weir_random(void) { return weir_host_random(); }

bool weir_utc_offset(const char *zone, int64_t epoch_seconds, int32_t *offset) {
    struct {
        bool is_some;
        int32_t value;
    } answer = {false, 0};
    weir_host_utc_offset(zone, strlen(zone), epoch_seconds, &answer);
    *offset = answer.value;
    return answer.is_some;
}

char *weir_time_zone(void) {
    weir_bytes answer;
    weir_host_time_zone(&answer);
    return terminated(answer.data, answer.size);
}

char *weir_agent_info(const char *key) {
    optional_bytes answer;
    weir_host_agent_info(key, strlen(key), &answer);
    return answer.is_some ? terminated(answer.data, answer.size) : NULL;
}

char *weir_read_data(const char *name, size_t *size) {
    optional_bytes answer = {false, NULL, 0};
    weir_host_read_data(name, strlen(name), &answer);
    *size = answer.size;
    return answer.is_some ? terminated(answer.data, answer.size) : NULL;
}

// What the agent asks of the guest

EXPORT(EVENTS "configure") void *weir_export_configure(const weir_header *given, size_t count) {
    static struct {
        bool is_error;
        union {
            bool stateless;
            weir_bytes error;
        };
    } result;
    settings = given;
    setting_count = count;
    was_asked_for = memset(resize(NULL, count + 1), 0, count);
    configure();
    for (size_t i = 0; i < count; i++) {
        if (!was_asked_for[i]) {
            weir_refuse(terminated(given[i].name.data, given[i].name.size), "no such setting", known_keys);
        }
    }
    result.is_error = refusal != NULL;
    if (result.is_error) {
        result.error = weir_text(refusal);
    } else {
        result.stateless = stateless;
    }
    is_between_calls = true;
    return &result;
}

EXPORT(EVENTS "intercept") void *weir_export_intercept(const weir_event *events, size_t count) {
    static struct {
        weir_outcome *outcomes;
        size_t count;
    } result;
    is_between_calls = false;
    result.outcomes = weir_alloc(count * sizeof *result.outcomes);
    result.count = count;
    for (size_t i = 0; i < count; i++) {
        result.outcomes[i] = intercept(&events[i]);
    }
    return &result;
}

// Runs once the agent has read the outcomes.
EXPORT("cabi_post_" EVENTS "intercept") void weir_export_end_batch(void *result) {
    (void)result;
    while (arena != NULL) {
        block *earlier = arena->earlier;
        free(arena);
        arena = earlier;
    }
    is_between_calls = true;
}

__attribute__((weak)) void retire(void) {}

EXPORT(EVENTS "close") void weir_export_close(void) {
    is_between_calls = false;
    retire();
}
