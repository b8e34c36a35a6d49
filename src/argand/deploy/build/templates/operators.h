// A session's C++ operators. The host is generated code: see argand/abi/host.

#ifdef HAS_OPERATORS

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>

// Those that give a pointer to void give a status, which is NULL for success.
HIDDEN void *HOST(register)(void *register_custom_ops, const void *entries, void **options);
HIDDEN const void *HOST(find)(void *options, const char *domain, const char *name, int64_t rank);
HIDDEN void *HOST(create)(const void *op, const void *node, void **kernel);
HIDDEN void *HOST(open)(void *kernel, const void *usage, struct frame **frame);
HIDDEN void HOST(invoke)(void), HOST(close)(struct frame *frame), HOST(destroy)(void *kernel), HOST(forget)(void *status);
HIDDEN const char *HOST(message)(void *status);

struct operators {
    bool are_open;
    void *kernels[KERNELS];
    struct frame *frames[CALLEES];
};

// Loading. It is tried once in a process, and a library is never unloaded.

static void *registered[LIBRARIES];
static char load_error[1024];

// The file is a private copy, since a library keeps its host in a variable, and ONNX Runtime may have it too.
static const char *load(int number) {
    // The descriptor stays open, because the loader knows a library by its path.
    int descriptor = (int)syscall(SYS_memfd_create, "operator library", 1 /* MFD_CLOEXEC */);
    if (descriptor < 0) return strerror(errno);
    for (size_t done = 0; done < libraries[number].size;) {
        ssize_t written = write(descriptor, libraries[number].image + done, libraries[number].size - done);
        if (written < 0 && errno != EINTR) return strerror(errno);
        if (written > 0) done += (size_t)written;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    void *library = dlopen(path, RTLD_NOW), *function = library ? dlsym(library, "RegisterCustomOps") : NULL;
    if (!function) return dlerror();
    void *status = HOST(register)(function, libraries[number].entries, &registered[number]);
    return status ? HOST(message)(status) : NULL;
}

static void load_all(void) {
    // The libraries call the host from their static destructors, so it too must stay.
    Dl_info own;
    if (dladdr(load_error, &own)) dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    for (int number = 0; number < LIBRARIES && !*load_error; number++) {
        const char *why = load(number);
        if (why) snprintf(load_error, sizeof load_error, "operator library '%s' cannot be registered: %s", libraries[number].file, why);
    }
}

// Kernels

static void close_operators(struct operators *operators) {
    for (int callee = 0; callee < CALLEES; callee++) HOST(close)(operators->frames[callee]);
    for (int kernel = 0; kernel < KERNELS; kernel++) HOST(destroy)(operators->kernels[kernel]);
    memset(operators, 0, sizeof *operators);
}

static bool give_up(struct operators *operators, int kernel, void *status, char *error, size_t room) {
    snprintf(error, room, "%s: %s", kernels[kernel].label, status ? HOST(message)(status) : "its library no longer registers the operator");
    HOST(forget)(status);
    close_operators(operators);
    return false;
}

// Readies them for a run. If it cannot, it says why in `error`.
static bool open_operators(struct operators *operators, char *error, size_t room) {
    if (operators->are_open) {
        for (int callee = 0; callee < CALLEES; callee++) operators->frames[callee]->replays = false;
        return true;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_all);
    if (*load_error) return snprintf(error, room, "%s", load_error), false;
    for (int at = 0; at < KERNELS; at++) {
        const void *op = HOST(find)(registered[kernels[at].library], kernels[at].domain, kernels[at].name, kernels[at].rank);
        void *status = op ? HOST(create)(op, kernels[at].node, &operators->kernels[at]) : NULL;
        if (!op || status) return give_up(operators, at, status, error, room);
    }
    for (int at = 0; at < CALLEES; at++) {
        void *status = HOST(open)(operators->kernels[callees[at].kernel], callees[at].usage, &operators->frames[at]);
        if (status) return give_up(operators, callees[at].kernel, status, error, room);
    }
    return operators->are_open = true;
}

static void seat_operators(struct operators *operators, const struct plan *plan, int64_t *workspace) {
    for (const struct call *call = plan->calls; call->word; call++) {
        workspace[call->word + CALL_FUNCTION] = (intptr_t)HOST(invoke);
        workspace[call->word + CALL_FRAME] = (intptr_t)operators->frames[call->callee];
    }
}

// A kernel may keep state, so after a failed guard the next plan takes the outcome of a call that has been made.
static void replay_operators(struct operators *operators, const struct plan *plan, const int64_t *workspace) {
    for (const struct call *call = plan->calls; call->word; call++) {
        if (workspace[call->word + CALL_COUNT] == 1) operators->frames[call->callee]->replays = true;
    }
}

static void explain_failure(struct operators *operators, char *error, size_t room) {
    for (int at = 0; at < CALLEES; at++) {
        void *status = (void *)operators->frames[at]->failure;
        if (!status) continue;
        snprintf(error, room, "%s: %s", kernels[callees[at].kernel].label, HOST(message)(status));
        HOST(forget)(status);
        operators->frames[at]->failure = 0;
    }
}

#else

struct operators {
    char unused;
};

#define open_operators(operators, error, room) ((void)0, true)
#define close_operators(operators) (void)0
#define seat_operators(operators, plan, workspace) (void)0
#define replay_operators(operators, plan, workspace) (void)0
#define explain_failure(operators, error, room) (void)0

#endif
