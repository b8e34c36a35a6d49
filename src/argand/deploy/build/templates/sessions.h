// Sessions, and the checking of inputs. It is the same for every model, and reads the tables of library.c.

#include <inttypes.h>
#include <stdarg.h>

static int64_t *new_words(size_t count) {
    struct buffer words = {0};
    return reserve(&words, count * sizeof(int64_t), 0) ? memset(words.data, 0, words.capacity) : NULL;
}

// Sessions

struct SESSION {
    int64_t threads, seed, *pool, *workspaces[PLANS];
    int64_t process;                    // The one that made up the seed, or 0 if the user gave it.
    struct buffer outputs[OUTPUTS][2];  // The second serves when the first has come back as an input.
    bool flushes_denormals;
    int plan;                           // That of the last run.
    struct STATE spare;                 // Where a run, which has no state, puts the inputs that plans write to.
    struct journal journals[CARRIED + 1];
    struct held *lent[CARRIED + 1];     // State that the last call gave as an output.
    struct held *read[CARRIED + 1][2];  // State that the last call took as another input.
    struct operators operators;
    char error[1024];
};

__attribute__((format(printf, 2, 3))) static void explain(struct SESSION *session, const char *format, ...) {
    size_t used = strlen(session->error);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(session->error + used, sizeof session->error - used, format, arguments);
    va_end(arguments);
}

#define FAIL(status, ...) (explain(session, __VA_ARGS__), status)
#define NO_MEMORY FAIL(ARGAND_OUT_OF_MEMORY, "there is not enough memory for these inputs; try smaller ones")

static void make_up_seed(struct SESSION *session) {
    session->process = process_number();
    session->seed = (int64_t)(ticks() ^ (uint64_t)(uintptr_t)session << 16 ^ (uint64_t)session->process << 40);
}

static argand_status create_session(struct SESSION **made, int threads) {
    if (made) *made = NULL;
    if (!made || threads < 0) return ARGAND_INVALID_ARGUMENT;
    if (this_kind() == KINDS) return ARGAND_UNSUPPORTED_CPU;
    struct SESSION *session = calloc(1, sizeof *session);
    if (!session || !(session->pool = new_words(POOL_WORDS))) return free(session), ARGAND_OUT_OF_MEMORY;
    session->threads = threads ? threads : available_cores();
    if (session->threads > MOST_THREADS) session->threads = MOST_THREADS;
    session->flushes_denormals = FLUSHES_DENORMALS;
    make_up_seed(session);
    open_operators(&session->operators, session->error, sizeof session->error);  // A run tries again, and reports.
    *made = session;
    return ARGAND_OK;
}

static void destroy_session(struct SESSION *session) {
    if (!session) return;
    STOP_POOL(session->pool);
    close_operators(&session->operators);
    free_aligned(session->pool);
    for (int number = 0; number < PLANS; number++) {
        int64_t *workspace = session->workspaces[number];
        if (!workspace) continue;
        RELEASE(workspace + WORD_SCRATCH, 1);
        RELEASE(workspace + plans[number].slots, (plans[number].times - plans[number].slots) / 2);
        free_aligned(workspace);
    }
    for (int place = 0; place < OUTPUTS; place++) {
        free_aligned(session->outputs[place][0].data);
        free_aligned(session->outputs[place][1].data);
    }
    for (int pair = 0; pair < CARRIED; pair++) {
        free_aligned(session->journals[pair].places.data);
        free_aligned(session->journals[pair].before.data);
        release(&session->spare.held[pair]);
        release(&session->lent[pair]);
        release(&session->read[pair][0]);
        release(&session->read[pair][1]);
    }
    free(session);
}

// Checking inputs

// The sizes of one call. Each open one is -1 until an input gives it.
struct sizes {
    int64_t open[SIZES + 1];
    int giver[SIZES + 1];
};

static struct sizes unknown_sizes(void) {
    struct sizes sizes = {0};
    for (int symbol = 0; symbol < SIZES; symbol++) sizes.open[symbol] = -1;
    return sizes;
}

// Checks an input, fills in the sizes that the model fixes, and notes the others.
static argand_status admit(struct SESSION *session, int place, argand_tensor *input, struct sizes *sizes) {
    const argand_port *port = &input_ports[place];
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t declared = input_shapes[place][axis], size = input->shape[axis];
        if (declared >= 0 ? size && size != declared : size < 0) {
            return FAIL(ARGAND_INVALID_ARGUMENT, "input '%s' takes %s, and axis %d is given as %" PRId64, port->name,
                        input_types[place], axis, size);
        }
        if (declared >= 0) {
            input->shape[axis] = declared;
            continue;
        }
        int symbol = SYMBOL(declared);
        if (sizes->open[symbol] >= 0 && sizes->open[symbol] != size) {
            if (!input->data) return FAIL(ARGAND_INVALID_ARGUMENT, "input '%s' has no data", port->name);
            return FAIL(ARGAND_INVALID_ARGUMENT, "%s is %" PRId64 " in input '%s', but %" PRId64 " in input '%s'",
                        size_names[symbol], sizes->open[symbol], input_ports[sizes->giver[symbol]].name, size, port->name);
        }
        sizes->open[symbol] = size;
        sizes->giver[symbol] = place;
    }
    size_t bytes = bytes_of(port, input->shape), alignment = port->element_bytes >> is_complex(port);
    const char *fault = bytes > MOST_BYTES                 ? "is too large to be a tensor"
                        : bytes && !input->data            ? "has no data"
                        : (uintptr_t)input->data % alignment ? "is not aligned for its type"
                                                           : NULL;
    return fault ? FAIL(ARGAND_INVALID_ARGUMENT, "input '%s' %s", port->name, fault) : ARGAND_OK;
}

static void explain_sizes(struct SESSION *session, const struct sizes *sizes) {
    for (int symbol = 0; symbol < SIZES; symbol++) {
        explain(session, "%s%s = %" PRId64 "%s", symbol ? ", " : " (", size_names[symbol], sizes->open[symbol],
                symbol + 1 < SIZES ? "" : ")");
    }
}
