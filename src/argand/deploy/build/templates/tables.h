// How library.c describes a model to calls.h.

// An axis whose size is a number, or else the open size that -1 - `size` counts to.
typedef int64_t size_or_symbol;
#define SYMBOL(number) (-1 - (number))

struct plan {
    void (*measure)(int64_t *workspace);
    void (*run)(int64_t *workspace);
    int symbols, shapes, slots, times, end;  // Where the parts of its workspace begin.
    int64_t fixed[SIZES + 1];                // Each open size that it has baked in, or -1.
    int given[SIZES + 1];                    // Which open size each of its first symbols is, up to a -1.
    bool is_external[OUTPUTS];               // Whether the output's size is known before the run.
    const void *const *constants;
    const char *const *failures;  // What to say when each of its checks fails.
};

struct carried {
    int input, output;
    bool has_opening;
    size_or_symbol opening[ARGAND_MAX_RANK];  // Its shape at the first step.
    const void *initial;                      // NULL for zeros.
};

// Plans see a complex tensor as floats, with one more axis.
static bool is_complex(const argand_port *port) {
    return port->dtype == ARGAND_COMPLEX64 || port->dtype == ARGAND_COMPLEX128;
}
