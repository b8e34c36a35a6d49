// How library.c describes a model to the files that are the same for every model.

// An axis whose size is a number, or else the open size that -1 - `size` counts to.
typedef int64_t size_or_symbol;
#define SYMBOL(number) (-1 - (number))

// What a plan does with a tensor of state. Unless it is copied, the output lies in the memory of the input.
struct donation {
    enum { COPIED, IN_A_RING, JOURNALLED } way;
    int axis;  // That of time, in a ring.
    int port;  // The word of the workspace for the address of a journal's places. The next is for what they were.
    int size;  // The word that has the length that a ring must reach, or the size of a journal's places.
};

// Generated code has 64 bits for an address, on any system.
union address {
    const void *pointer;
    int64_t word;
};

// A kind of processor. Each has as many plans, which follow those of the kind before.
struct kind {
    const char *name;
    uint32_t features[FEATURE_WORDS];
};

// A plan's call of a C++ operator. A list of them ends with a word of 0.
struct call {
    int word, callee;
};

struct plan {
    void (*measure)(int64_t *workspace);
    void (*run)(int64_t *workspace);
    int symbols, shapes, slots, times, end;  // Where the parts of its workspace begin.
    int64_t fixed[SIZES + 1];                // Each open size that it has baked in, or -1.
    int given[SIZES + 1];                    // Which open size each of its first symbols is, up to a -1.
    enum { EXTERNAL, INTERNAL, DONATED } homes[OUTPUTS];  // An external output's size is known before the run.
    struct donation donations[CARRIED + 1];
    const union address *constants;
    const struct call *calls;
    const char *const *failures;  // What to say when each of its checks fails.
};

struct carried {
    int input, output;
    bool is_donated;  // In any plan.
    bool has_opening;
    size_or_symbol opening[ARGAND_MAX_RANK];  // Its shape at the first step.
    const void *initial;                      // NULL for zeros.
};

struct signal {
    int port, axis;
    int64_t rate, skip;              // Its elements in a period, and those that the model has before its start.
    int64_t shape[ARGAND_MAX_RANK];  // An input's, but for time.
};

// Plans see a complex tensor as floats, with one more axis.
static bool is_complex(const argand_port *port) {
    return port->dtype == ARGAND_COMPLEX64 || port->dtype == ARGAND_COMPLEX128;
}
