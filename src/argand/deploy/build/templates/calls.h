// The caller of the generated code. It is the same for every model, and reads the tables of library.c.

#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// Memory

struct buffer {
    void *data;
    size_t capacity;
};

// Makes room for so many bytes, with some to spare, and keeps the first `kept` of those it has.
static bool reserve(struct buffer *buffer, size_t bytes, size_t kept) {
    if (buffer->data && bytes <= buffer->capacity) return true;
    size_t capacity = (bytes + bytes / 8 + ALIGNMENT) & -(size_t)ALIGNMENT;
    void *data = bytes <= MOST_BYTES ? aligned_alloc(ALIGNMENT, capacity) : NULL;
    if (!data) return false;
    if (kept) memcpy(data, buffer->data, kept);
    free(buffer->data);
    *buffer = (struct buffer){data, capacity};
    return true;
}

static int64_t *new_words(size_t count) {
    struct buffer words = {0};
    return reserve(&words, count * sizeof(int64_t), 0) ? memset(words.data, 0, words.capacity) : NULL;
}

// Past what can be allocated, it gives more than MOST_BYTES.
static size_t bytes_of(const argand_port *port, const int64_t *shape) {
    size_t bytes = port->element_bytes;
    for (int axis = 0; axis < port->rank; axis++) {
        if (__builtin_mul_overflow(bytes, (size_t)shape[axis], &bytes)) bytes = SIZE_MAX;
    }
    return bytes;
}

// Sessions

struct SESSION {
    int64_t threads, seed, *pool, *workspaces[PLANS];
    pid_t process;                      // The one that made up the seed, or 0 if the user gave it.
    struct buffer outputs[OUTPUTS][2];  // The second serves when the first has come back as an input.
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

// By the process's affinity and its cgroup's quota.
static int64_t available_cores(void) {
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
    FILE *limits = fopen("/sys/fs/cgroup/cpu.max", "re");
    int64_t quota, period;
    if (limits && fscanf(limits, "%" SCNd64 " %" SCNd64, &quota, &period) == 2 && period > 0 && quota / period < cores) {
        cores = (quota + period - 1) / period;
    }
    if (limits) fclose(limits);
    return cores > 1 ? cores : 1;
}

static void make_up_seed(struct SESSION *session) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    session->process = getpid();
    uint64_t place = (uint64_t)(uintptr_t)session << 16 ^ (uint64_t)session->process << 40;
    session->seed = (int64_t)((uint64_t)now.tv_sec << 30 ^ (uint64_t)now.tv_nsec ^ place);
}

static argand_status create_session(struct SESSION **made, int threads) {
    if (made) *made = NULL;
    if (!made || threads < 0) return ARGAND_INVALID_ARGUMENT;
    if (!processor_suffices()) return ARGAND_UNSUPPORTED_CPU;
    struct SESSION *session = calloc(1, sizeof *session);
    if (!session || !(session->pool = new_words(POOL_WORDS))) return free(session), ARGAND_OUT_OF_MEMORY;
    session->threads = threads ? threads : available_cores();
    if (session->threads > MOST_THREADS) session->threads = MOST_THREADS;
    make_up_seed(session);
    *made = session;
    return ARGAND_OK;
}

static void destroy_session(struct SESSION *session) {
    if (!session) return;
    STOP_POOL(session->pool);
    free(session->pool);
    for (int number = 0; number < PLANS; number++) {
        int64_t *workspace = session->workspaces[number];
        if (!workspace) continue;
        RELEASE(workspace + WORD_SCRATCH, 1);
        RELEASE(workspace + plans[number].slots, (plans[number].times - plans[number].slots) / 2);
        free(workspace);
    }
    for (int place = 0; place < OUTPUTS; place++) {
        free(session->outputs[place][0].data);
        free(session->outputs[place][1].data);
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

// Running

static bool fits(const struct plan *plan, const struct sizes *sizes) {
    for (int symbol = 0; symbol < SIZES; symbol++) {
        int64_t size = sizes->open[symbol];
        if (plan->fixed[symbol] >= 0 ? size != plan->fixed[symbol] : size < 1 || size > LARGEST_SIZE) return false;
    }
    return true;
}

static int64_t *workspace_for(struct SESSION *session, int number) {
    int64_t **workspace = &session->workspaces[number];
    if (!*workspace && (*workspace = new_words(plans[number].end))) {
        (*workspace)[WORD_THREADS] = session->threads;
        (*workspace)[WORD_POOL] = (intptr_t)session->pool;
        (*workspace)[WORD_CONSTANTS] = (intptr_t)plans[number].constants;
    }
    return *workspace;
}

// Gives an output its shape, and memory that no input lies in.
static bool house(struct SESSION *session, int place, const int64_t *shape, const argand_tensor *inputs,
                  argand_tensor *output) {
    struct buffer *buffer = session->outputs[place];
    for (int input = 0; input < INPUTS; input++) {
        if ((uintptr_t)inputs[input].data - (uintptr_t)buffer->data < buffer->capacity) {
            buffer++;
            break;
        }
    }
    if (!reserve(buffer, bytes_of(&output_ports[place], shape), 0)) return false;
    *output = (argand_tensor){buffer->data, {0}};
    for (int axis = 0; axis < output_ports[place].rank; axis++) output->shape[axis] = shape[axis];
    return true;
}

// Before the run for the outputs whose sizes follow from the inputs', and after it for the others.
static void house_all(struct SESSION *session, const struct plan *plan, int64_t *workspace, bool external,
                      const argand_tensor *inputs, argand_tensor *outputs) {
    const int64_t *next_shape = workspace + plan->shapes;
    for (int place = 0; place < OUTPUTS; place++) {
        const argand_port *port = &output_ports[place];
        int64_t *address = workspace + WORD_PORTS + INPUTS + place;
        const int64_t *shape = next_shape;
        next_shape += port->rank + is_complex(port);
        if (plan->is_external[place] != external) continue;
        if (!house(session, place, shape, inputs, &outputs[place])) {
            workspace[WORD_STATUS] = STATUS_OUT_OF_MEMORY;
        } else if (external) {
            *address = (intptr_t)outputs[place].data;
        } else if (bytes_of(port, shape)) {
            memcpy((void *)outputs[place].data, (const void *)(intptr_t)*address, bytes_of(port, shape));
        }
    }
}

static int64_t attempt(struct SESSION *session, int number, const struct sizes *sizes, const argand_tensor *inputs,
                       argand_tensor *outputs) {
    const struct plan *plan = &plans[number];
    int64_t *workspace = workspace_for(session, number);
    if (!workspace) return STATUS_OUT_OF_MEMORY;
    for (int at = 0; plan->given[at] >= 0; at++) workspace[plan->symbols + at] = sizes->open[plan->given[at]];
    for (int place = 0; place < INPUTS; place++) workspace[WORD_PORTS + place] = (intptr_t)inputs[place].data;
    if (RANDOM_PLANS > 0 && session->process && session->process != getpid()) make_up_seed(session);  // A fork.
    workspace[WORD_SEED] = session->seed;
    plan->measure(workspace);
    if (workspace[WORD_STATUS] == STATUS_DONE) house_all(session, plan, workspace, true, inputs, outputs);
    if (workspace[WORD_STATUS] == STATUS_DONE) plan->run(workspace);
    if (workspace[WORD_STATUS] == STATUS_DONE) house_all(session, plan, workspace, false, inputs, outputs);
    session->seed = workspace[WORD_SEED];
    return workspace[WORD_STATUS];
}

// Tries each plan that fits, until one keeps all its guards.
static argand_status run_admitted(struct SESSION *session, const struct sizes *sizes, const argand_tensor *inputs,
                                  argand_tensor *outputs) {
    const char *guard = NULL;
    for (int number = 0; number < PLANS; number++) {
        if (!fits(&plans[number], sizes)) continue;
        switch (attempt(session, number, sizes, inputs, outputs)) {
        case STATUS_DONE:
            return ARGAND_OK;
        case STATUS_GUARD_FAILED:
            if (!guard) guard = plans[number].failures[session->workspaces[number][WORD_CHECK]];
            break;
        case STATUS_REQUIREMENT_FAILED:
            explain(session, "%s", plans[number].failures[session->workspaces[number][WORD_CHECK]]);
            explain_sizes(session, sizes);
            return ARGAND_INVALID_ARGUMENT;
        case STATUS_BAD_INDEX:
            return FAIL(ARGAND_INVALID_ARGUMENT, "these inputs lead to an index that is out of range");
        case STATUS_DIVISION_BY_ZERO:
            return FAIL(ARGAND_INVALID_ARGUMENT, "these inputs lead to a division of integers by zero");
        default:
            return NO_MEMORY;
        }
    }
    explain(session, "the library was not built for these sizes");
    explain_sizes(session, sizes);
    if (guard) explain(session, ": %s", guard);
    return FAIL(ARGAND_UNSUPPORTED_SHAPE, ". If the model takes them, build it again with such an example");
}

static argand_status begin_call(struct SESSION *session, const argand_tensor *inputs, const argand_tensor *outputs) {
    if (!session) return ARGAND_INVALID_ARGUMENT;
    session->error[0] = '\0';
    if ((INPUTS && !inputs) || !outputs) return FAIL(ARGAND_INVALID_ARGUMENT, "`inputs` or `outputs` is NULL");
    return ARGAND_OK;
}

static argand_status run(struct SESSION *session, const argand_tensor *given, argand_tensor *outputs) {
    argand_tensor inputs[INPUTS + 1];
    struct sizes sizes = unknown_sizes();
    argand_status status = begin_call(session, given, outputs);
    for (int place = 0; place < INPUTS && !status; place++) {
        inputs[place] = given[place];
        status = admit(session, place, &inputs[place], &sizes);
    }
    return status ? status : run_admitted(session, &sizes, inputs, outputs);
}
