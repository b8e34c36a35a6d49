// State that is carried from step to step, on top of calls.h.

struct held {
    struct buffer memory;
    argand_tensor value;  // Its data is NULL until it has begun.
};

struct STATE {
    struct held held[CARRIED];
};

static int pair_of(int input) {
    for (int pair = 0; pair < CARRIED; pair++) {
        if (carried[pair].input == input) return pair;
    }
    return -1;
}

// The value stays as it was, though it may move.
static bool make_room(struct held *held, const argand_port *port, const int64_t *shape) {
    size_t kept = held->value.data ? bytes_of(port, held->value.shape) : 0;
    if (!reserve(&held->memory, bytes_of(port, shape), kept)) return false;
    if (held->value.data) held->value.data = held->memory.data;
    return true;
}

static void take(struct held *held, const argand_port *port, const argand_tensor *value) {
    size_t bytes = bytes_of(port, value->shape);
    if (bytes) memmove(held->memory.data, value->data, bytes);
    held->value = *value;
    held->value.data = held->memory.data;
}

static void destroy_state(struct STATE *state) {
    for (int pair = 0; state && pair < CARRIED; pair++) free(state->held[pair].memory.data);
    free(state);
}

static void reset_state(struct STATE *state) {
    for (int pair = 0; state && pair < CARRIED; pair++) state->held[pair].value = (argand_tensor){0};
}

static argand_tensor get_state(const struct STATE *state, int input) {
    return state && pair_of(input) >= 0 ? state->held[pair_of(input)].value : (argand_tensor){0};
}

static argand_status set_state(struct STATE *state, int input, const argand_tensor *given) {
    if (!state || !given || pair_of(input) < 0) return ARGAND_INVALID_ARGUMENT;
    struct SESSION unheard = {0};
    struct sizes sizes = unknown_sizes();
    struct held *held = &state->held[pair_of(input)];
    argand_tensor value = *given;
    if (admit(&unheard, input, &value, &sizes)) return ARGAND_INVALID_ARGUMENT;
    if (!make_room(held, &input_ports[input], value.shape)) return ARGAND_OUT_OF_MEMORY;
    take(held, &input_ports[input], &value);
    return ARGAND_OK;
}

static argand_status create_state(struct STATE **made, const struct STATE *original) {
    if (!made) return ARGAND_INVALID_ARGUMENT;
    argand_status status = (*made = calloc(1, sizeof **made)) ? ARGAND_OK : ARGAND_OUT_OF_MEMORY;
    for (int pair = 0; original && pair < CARRIED && !status; pair++) {
        const argand_tensor *value = &original->held[pair].value;
        if (value->data) status = set_state(*made, carried[pair].input, value);
    }
    if (status) destroy_state(*made), *made = NULL;
    return status;
}

// The first value of a state, in the shape that the other inputs imply.
static argand_status open_state(struct SESSION *session, int pair, const struct sizes *sizes, struct held *held,
                                argand_tensor *input) {
    const argand_port *port = &input_ports[carried[pair].input];
    if (!carried[pair].has_opening) {
        return FAIL(ARGAND_INVALID_ARGUMENT, "the model does not say what shape state '%s' starts with. Set it first",
                    port->name);
    }
    *input = (argand_tensor){carried[pair].initial, {0}};
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = carried[pair].opening[axis];
        input->shape[axis] = size >= 0 ? size : sizes->open[SYMBOL(size)];
    }
    if (input->data) return ARGAND_OK;
    if (!make_room(held, port, input->shape)) return NO_MEMORY;
    input->data = memset(held->memory.data, 0, bytes_of(port, input->shape));
    return ARGAND_OK;
}

// Either all of the state moves on, or none of it.
static argand_status carry(struct SESSION *session, struct STATE *state, const argand_tensor *outputs) {
    for (int pair = 0; pair < CARRIED; pair++) {
        const argand_port *port = &input_ports[carried[pair].input];
        const argand_tensor *next = &outputs[carried[pair].output];
        for (int axis = 0; axis < port->rank; axis++) {
            if (port->shape[axis] >= 0 && port->shape[axis] != next->shape[axis]) {
                return FAIL(ARGAND_INVALID_ARGUMENT, "output '%s' cannot be the next '%s': its axis %d has size %" PRId64,
                            output_ports[carried[pair].output].name, port->name, axis, next->shape[axis]);
            }
        }
        if (!make_room(&state->held[pair], port, next->shape)) return NO_MEMORY;
    }
    for (int pair = 0; pair < CARRIED; pair++) {
        take(&state->held[pair], &input_ports[carried[pair].input], &outputs[carried[pair].output]);
    }
    return ARGAND_OK;
}

static argand_status step(struct SESSION *session, struct STATE *state, const argand_tensor *given,
                          argand_tensor *outputs) {
    argand_tensor inputs[INPUTS];
    struct sizes sizes = unknown_sizes();
    argand_status status = begin_call(session, given, outputs);
    if (!status && !state) return FAIL(ARGAND_INVALID_ARGUMENT, "`state` is NULL");
    for (int place = 0; place < INPUTS && !status; place++) {
        if (pair_of(place) >= 0) continue;
        inputs[place] = given[place];
        status = admit(session, place, &inputs[place], &sizes);
    }
    for (int pair = 0; pair < CARRIED && !status; pair++) {
        argand_tensor *input = &inputs[carried[pair].input];
        *input = state->held[pair].value;
        if (!input->data) status = open_state(session, pair, &sizes, &state->held[pair], input);
        if (!status) status = admit(session, carried[pair].input, input, &sizes);
    }
    if (!status) status = run_admitted(session, &sizes, inputs, outputs);
    return status ? status : carry(session, state, outputs);
}
