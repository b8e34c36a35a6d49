// The memory of a model's state, which plans may update in place.

struct buffer {
    void *data;
    size_t capacity;
};

// Makes room for so many bytes, with some to spare, and keeps the first `kept` of those it has.
static bool reserve(struct buffer *buffer, size_t bytes, size_t kept) {
    if (buffer->data && bytes <= buffer->capacity) return true;
    size_t capacity = (bytes + bytes / 8 + ALIGNMENT) & -(size_t)ALIGNMENT;
    void *data = bytes <= MOST_BYTES ? allocate_aligned(capacity) : NULL;
    if (!data) return false;
    if (kept) memcpy(data, buffer->data, kept);
    free_aligned(buffer->data);
    *buffer = (struct buffer){data, capacity};
    return true;
}

static bool lies_in(const struct buffer *buffer, const void *data) {
    return (uintptr_t)data - (uintptr_t)buffer->data < buffer->capacity;
}

// Past what can be allocated, it gives more than MOST_BYTES.
static size_t bytes_of(const argand_port *port, const int64_t *shape) {
    size_t bytes = port->element_bytes;
    for (int axis = 0; axis < port->rank; axis++) {
        if (__builtin_mul_overflow(bytes, shape[axis], &bytes)) bytes = SIZE_MAX;
    }
    return bytes;
}

// A tensor as rows along one axis, each place of which has so many bytes.
struct rows {
    size_t count, length, bytes;
};

static struct rows rows_along(int axis, const argand_port *port, const int64_t *shape) {
    struct rows rows = {1, (size_t)shape[axis], port->element_bytes};
    for (int outer = 0; outer < axis; outer++) rows.count *= (size_t)shape[outer];
    for (int inner = axis + 1; inner < port->rank; inner++) rows.bytes *= (size_t)shape[inner];
    return rows;
}

// By squares, which stay in cache.
static void transpose(char *to, const char *from, size_t rows, size_t columns, size_t bytes) {
    enum { SIDE = 16 };
    if (rows == 1 || columns == 1) {
        memcpy(to, from, rows * columns * bytes);
        return;
    }
    for (size_t top = 0; top < rows; top += SIDE) {
        for (size_t left = 0; left < columns; left += SIDE) {
            size_t bottom = top + SIDE < rows ? top + SIDE : rows, right = left + SIDE < columns ? left + SIDE : columns;
            for (size_t column = left; column < right; column++) {
                char *next = to + (column * rows + top) * bytes;
                const char *source = from + (top * columns + column) * bytes;
                for (size_t row = top; row < bottom; row++, next += bytes, source += columns * bytes) {
                    bytes == sizeof(float) ? memcpy(next, source, sizeof(float)) : memcpy(next, source, bytes);
                }
            }
        }
    }
}

// One tensor of state. Copies of a state share it, and so does a session that has given it as an output. Whoever
// would change it then makes a new one.
struct held {
    atomic_int users;
    const argand_port *port;
    bool has_begun;
    argand_tensor value;  // In one of the buffers.
    bool is_turned;       // Whether its elements are in the ring's order, and that is not the model's.
    struct buffer plain, ring;
    int axis;      // That of time, which is outermost in the ring; or -1 if the ring does not hold the value.
    size_t start;  // The byte at which the value begins in the ring.
};

struct STATE {
    struct held *held[CARRIED + 1];  // Each may be NULL until it has begun.
    bool is_prepared;                // Then it shares nothing, since that would lead to an allocation.
};

static struct held *retain(struct held *held) {
    if (held) held->users++;
    return held;
}

static void release(struct held **held) {
    if (*held && --(*held)->users == 0) {
        free_aligned((*held)->plain.data);
        free_aligned((*held)->ring.data);
        free(*held);
    }
    *held = NULL;
}

static void copy_in_order(void *to, const struct held *held) {
    if (held->is_turned) {
        struct rows rows = rows_along(held->axis, held->port, held->value.shape);
        transpose(to, held->value.data, rows.length, rows.count, rows.bytes);
    } else {
        memcpy(to, held->value.data, bytes_of(held->port, held->value.shape));
    }
}

// Makes room for a plain value of this shape. The present one stays as it was, though it may move.
static bool make_room(struct held *held, const int64_t *shape) {
    bool is_plain = held->value.data && held->value.data == held->plain.data;
    size_t kept = is_plain ? bytes_of(held->port, held->value.shape) : 0;
    if (!reserve(&held->plain, bytes_of(held->port, shape), kept)) return false;
    if (is_plain) held->value.data = held->plain.data;
    return true;
}

// Given room for it. A value with no data is zeros.
static void take(struct held *held, argand_tensor value) {
    size_t bytes = bytes_of(held->port, value.shape);
    value.data = value.data ? memmove(held->plain.data, value.data, bytes) : memset(held->plain.data, 0, bytes);
    held->value = value;
    held->is_turned = false;
    held->axis = -1;
}

// Puts the value in the plain buffer. The ring keeps it too.
static bool make_plain(struct held *held) {
    if (held->value.data == held->plain.data) return true;
    if (!make_room(held, held->value.shape)) return false;
    copy_in_order(held->plain.data, held);
    held->value.data = held->plain.data;
    held->is_turned = false;
    return true;
}

// Sees to it that there is one, and that nobody else uses it. With `keeps`, it has the same value.
static bool own(struct held **shared, const argand_port *port, bool keeps) {
    if (*shared && (*shared)->users == 1) return true;
    struct held *held = calloc(1, sizeof *held);
    if (!held) return false;
    held->users = 1, held->port = port, held->axis = -1;
    if (keeps && *shared && (*shared)->has_begun) {
        if (!make_room(held, (*shared)->value.shape)) return release(&held), false;
        copy_in_order(held->plain.data, *shared);
        held->value = (*shared)->value;
        held->value.data = held->plain.data;
        held->has_begun = true;
    }
    release(shared);
    *shared = held;
    return true;
}

static bool assign(struct held **shared, const argand_port *port, argand_tensor value) {
    // The value may lie in the one that is shared, which must also be there to go back to.
    struct held *former = *shared && (*shared)->users > 1 ? retain(*shared) : NULL;
    bool has_room = own(shared, port, false) && make_room(*shared, value.shape);
    if (has_room) {
        take(*shared, value);
        (*shared)->has_begun = true;
    } else if (former) {
        release(shared);
        *shared = retain(former);
    }
    release(&former);
    return has_room;
}

// Rings. A plan appends to a history where it lies. What reaches the second half of the ring is kept in the first
// too, so the history is never split, and goes back to the first half at no cost.

static size_t half_of(const struct buffer *ring) { return ring->capacity / 2 & -(size_t)ALIGNMENT; }

// Where the history begins, with room for it to reach `length` along the axis. NULL if there is no memory.
static void *in_ring(struct held *held, int axis, int64_t length, bool touch) {
    struct rows rows = rows_along(axis, held->port, held->value.shape);
    size_t bytes;
    if (__builtin_mul_overflow(rows.count * rows.bytes, length, &bytes) || bytes > MOST_BYTES) return NULL;
    if (held->axis != axis || bytes > half_of(&held->ring)) {
        size_t capacity = held->ring.capacity;
        if (!make_plain(held) || !reserve(&held->ring, 2 * (bytes + ALIGNMENT), 0)) return NULL;
        if (touch && held->ring.capacity != capacity) memset(held->ring.data, 0, held->ring.capacity);
        transpose(held->ring.data, held->value.data, rows.count, rows.length, rows.bytes);
        held->axis = axis, held->start = 0;
    }
    return (char *)held->ring.data + held->start;
}

// After a run has made the history `length` long: its last part, of this shape, becomes the value.
static void move_on(struct held *held, int64_t length, argand_tensor next) {
    struct rows rows = rows_along(held->axis, held->port, next.shape);
    char *ring = held->ring.data;
    size_t half = half_of(&held->ring), end = held->start + (size_t)length * rows.count * rows.bytes;
    size_t start = end - bytes_of(held->port, next.shape);
    size_t first_new = held->start + bytes_of(held->port, held->value.shape);
    if (first_new < start) first_new = start;
    if (first_new < half) first_new = half;
    if (first_new < end) memcpy(ring + first_new - half, ring + first_new, end - first_new);
    held->start = start < half ? start : start - half;
    next.data = ring + held->start;
    held->value = next;
    held->is_turned = rows.count > 1 && rows.length > 1;
}

// Journals. Before a plan writes some elements in place, it notes their offsets and what they were.

struct journal {
    struct buffer places, before;  // The first of the places is their number.
};

static void take_back(const struct journal *journal, struct held *held) {
    const int64_t *places = journal->places.data;
    size_t bytes = held->port->element_bytes;
    for (int64_t entry = places[0]; entry > 0; entry--) {
        memcpy((char *)held->value.data + (size_t)places[entry] * bytes,
               (const char *)journal->before.data + (size_t)(entry - 1) * bytes, bytes);
    }
}

// Counts the numbers that are NaN or infinite, but for those that began so. With `mend`, they begin again: as in
// `first`, or as zeros. It reads bits, so it works for any width and raises no floating-point exception.
static int64_t count_spoilt(const argand_port *port, void *data, size_t bytes, const void *first, bool mend) {
    size_t width = port->element_bytes >> is_complex(port);
    uint16_t exponent = port->dtype == ARGAND_FLOAT16 ? 0x7C00 : width == 8 ? 0x7FF0 : 0x7F80, top;
    bool is_float = port->dtype == ARGAND_FLOAT16 || port->dtype == ARGAND_BFLOAT16 || port->dtype == ARGAND_FLOAT32 ||
                    port->dtype == ARGAND_FLOAT64 || is_complex(port);
    int64_t count = 0;
    for (size_t at = 0; is_float && at < bytes; at += width) {
        char *number = (char *)data + at;
        const char *original = first ? (const char *)first + at : (const char *)&(const double){0};
        memcpy(&top, number + width - sizeof top, sizeof top);
        if ((top & exponent) != exponent || !memcmp(number, original, width)) continue;
        if (mend) memcpy(number, original, width);
        count++;
    }
    return count;
}
