// State that is carried from step to step, on top of runs.h.

static int pair_of(int input) {
    for (int pair = 0; pair < CARRIED; pair++) {
        if (carried[pair].input == input) return pair;
    }
    return -1;
}

static void destroy_state(struct STATE *state) {
    for (int pair = 0; state && pair < CARRIED; pair++) release(&state->held[pair]);
    free(state);
}

static void reset_state(struct STATE *state) {
    for (int pair = 0; state && pair < CARRIED; pair++) {
        if (state->held[pair] && state->held[pair]->users > 1) release(&state->held[pair]);
        if (state->held[pair]) state->held[pair]->has_begun = false;
    }
}

// Only a prepared state is ever left turned, and it has no other user to disturb.
static argand_tensor get_state(const struct STATE *state, int input) {
    struct held *held = state && pair_of(input) >= 0 ? state->held[pair_of(input)] : NULL;
    return held && held->has_begun && (!held->is_turned || make_plain(held)) ? held->value : (argand_tensor){0};
}

static argand_status set_state(struct STATE *state, int input, const argand_tensor *given) {
    if (!state || !given || pair_of(input) < 0) return ARGAND_INVALID_ARGUMENT;
    struct SESSION unheard = {0};
    struct sizes sizes = unknown_sizes();
    argand_tensor value = *given;
    if (admit(&unheard, input, &value, &sizes)) return ARGAND_INVALID_ARGUMENT;
    return assign(&state->held[pair_of(input)], &input_ports[input], value) ? ARGAND_OK : ARGAND_OUT_OF_MEMORY;
}

static argand_status create_state(struct STATE **made, const struct STATE *original) {
    if (!made) return ARGAND_INVALID_ARGUMENT;
    bool has_room = (*made = calloc(1, sizeof **made));
    for (int pair = 0; original && pair < CARRIED && has_room; pair++) {
        (*made)->held[pair] = retain(original->held[pair]);
        if (original->is_prepared) has_room = own(&(*made)->held[pair], port_of(pair), true);
    }
    if (!has_room) destroy_state(*made), *made = NULL;
    return has_room ? ARGAND_OK : ARGAND_OUT_OF_MEMORY;
}

// The shape of a state's first value, as the other inputs imply it.
static argand_tensor opening(int pair, const struct sizes *sizes) {
    argand_tensor first = {carried[pair].initial, {0}};
    for (int axis = 0; axis < port_of(pair)->rank; axis++) {
        int64_t size = carried[pair].opening[axis];
        first.shape[axis] = size >= 0 ? size : sizes->open[SYMBOL(size)];
    }
    return first;
}

static int64_t recover_state(struct STATE *state) {
    int64_t total = 0;
    for (int pair = 0; state && pair < CARRIED; pair++) {
        struct held **held = &state->held[pair];
        if (!*held || !(*held)->has_begun) continue;
        const argand_port *port = port_of(pair);
        size_t bytes = bytes_of(port, (*held)->value.shape);
        // An initial value has a fixed shape, which the state may have outgrown.
        const void *first = carried[pair].initial;
        if (first && bytes != bytes_of(port, carried[pair].opening)) first = NULL;
        if (!count_spoilt(port, (void *)(*held)->value.data, bytes, (*held)->is_turned ? NULL : first, false)) continue;
        if (!own(held, port, true) || !make_plain(*held)) return -1;
        total += count_spoilt(port, (*held)->plain.data, bytes, first, true);
        (*held)->axis = -1;
    }
    return total;
}

// Checks the inputs of a step, and puts the state among them.
static argand_status admit_step(struct SESSION *session, struct STATE *state, const argand_tensor *given,
                                argand_tensor *inputs, struct sizes *sizes) {
    argand_status status = ARGAND_OK;
    *sizes = unknown_sizes();
    for (int place = 0; place < INPUTS && !status; place++) {
        inputs[place] = pair_of(place) < 0 ? given[place] : (argand_tensor){0};
        if (pair_of(place) < 0) status = admit(session, place, &inputs[place], sizes);
    }
    if (!status) take_back_outputs(session, state, inputs);
    for (int pair = 0; pair < CARRIED && !status; pair++) {
        if (!own(&state->held[pair], port_of(pair), true)) return NO_MEMORY;
        struct held *held = state->held[pair];
        if (!held->has_begun) {
            if (!carried[pair].has_opening) {
                return FAIL(ARGAND_INVALID_ARGUMENT,
                            "the model does not say what shape state '%s' starts with. Set it first", held->port->name);
            }
            argand_tensor first = opening(pair, sizes);
            if (!make_room(held, first.shape)) return NO_MEMORY;
            take(held, first);
        }
        inputs[carried[pair].input] = held->value;
        status = admit(session, carried[pair].input, &inputs[carried[pair].input], sizes);
    }
    return status;
}

// Whether all of the state can move on to these outputs.
static argand_status check_next(struct SESSION *session, struct STATE *state, const argand_tensor *outputs) {
    for (int pair = 0; pair < CARRIED; pair++) {
        const argand_port *port = port_of(pair);
        const argand_tensor *next = &outputs[carried[pair].output];
        for (int axis = 0; axis < port->rank; axis++) {
            if (port->shape[axis] >= 0 && port->shape[axis] != next->shape[axis]) {
                return FAIL(ARGAND_INVALID_ARGUMENT, "output '%s' cannot be the next '%s': its axis %d has size %" PRId64,
                            output_ports[carried[pair].output].name, port->name, axis, next->shape[axis]);
            }
        }
    }
    return make_room_for_next(session, state, outputs);
}

static argand_status step(struct SESSION *session, struct STATE *state, const argand_tensor *given,
                          argand_tensor *outputs) {
    argand_tensor inputs[INPUTS];
    struct sizes sizes;
    argand_status status = begin_call(session, given, outputs);
    if (!status && !state) return FAIL(ARGAND_INVALID_ARGUMENT, "`state` is NULL");
    if (!status) status = admit_step(session, state, given, inputs, &sizes);
    if (!status) status = run_admitted(session, state, &sizes, inputs, outputs);
    if (status) return status;
    if ((status = check_next(session, state, outputs))) return take_back_writes(session, state), status;
    carry(session, state, outputs);
    return ARGAND_OK;
}

// Preparing. All memory only ever grows, so it is enough to run each plan once, at the largest sizes that it serves.

// A step that leaves no mark, but for the memory that it took, and its plan among those `seen`.
static argand_status rehearse(struct SESSION *session, struct STATE *state, const argand_tensor *given, bool *seen,
                              argand_tensor *outputs) {
    argand_tensor inputs[INPUTS];
    struct sizes admitted;
    int64_t seed = session->seed;
    session->error[0] = '\0';
    argand_status status = admit_step(session, state, given, inputs, &admitted);
    if (!status) status = run_admitted(session, state, &admitted, inputs, outputs);
    if (!status) status = check_next(session, state, outputs), take_back_writes(session, state);
    if (!status) seen[session->plan] = true;
    session->seed = seed;
    return status;
}

// The first rehearsal, at the largest sizes, which it gives.
static argand_status begin_preparing(struct SESSION *session, struct STATE *state, const argand_tensor *given,
                                     struct sizes *largest, bool *seen, argand_tensor *outputs) {
    argand_tensor inputs[INPUTS];
    argand_status status = admit_step(session, state, given, inputs, largest);
    if (status) return status;
    bool was_prepared = state->is_prepared;
    state->is_prepared = true;
    if ((status = rehearse(session, state, given, seen, outputs))) return state->is_prepared = was_prepared, status;
    session->process = 0;  // To notice a fork takes a system call.
    return ARGAND_OK;
}

static argand_status prepare(struct SESSION *session, struct STATE *state, const argand_tensor *given) {
    argand_tensor inputs[INPUTS], outputs[OUTPUTS];
    struct sizes largest;
    bool seen[PLANS] = {false}, is_bound[SIZES + 1] = {false};
    argand_status status = begin_call(session, given, outputs);
    if (!status && !state) return FAIL(ARGAND_INVALID_ARGUMENT, "`state` is NULL");
    if (status || (status = begin_preparing(session, state, given, &largest, seen, outputs))) return status;
    for (int pair = 0; pair < CARRIED; pair++) {
        const size_or_symbol *shape = input_shapes[carried[pair].input];
        for (int axis = 0; axis < port_of(pair)->rank; axis++) {
            if (shape[axis] < 0) is_bound[SYMBOL(shape[axis])] = true;
        }
    }
    // From each plan's own sizes, each size that the state leaves free goes down in turn. The data is cut short.
    for (int number = 0; number < PLANS; number++) {
        if (!runs_here(&plans[number])) continue;
        struct sizes start = largest;
        for (int symbol = 0; symbol < SIZES; symbol++) {
            int64_t fixed = plans[number].fixed[symbol];
            if (!is_bound[symbol] && fixed >= 0 && fixed < start.open[symbol]) start.open[symbol] = fixed;
        }
        for (int symbol = 0; symbol < SIZES; symbol++) {
            for (struct sizes sizes = start; !seen[number] && !is_bound[symbol] && sizes.open[symbol] >= 0;
                 sizes.open[symbol]--) {
                if (plan_for(session, &sizes) != number) continue;
                for (int place = 0; place < INPUTS; place++) {
                    inputs[place] = given[place];
                    for (int axis = 0; axis < input_ports[place].rank; axis++) {
                        int64_t size = input_shapes[place][axis];
                        if (size < 0) inputs[place].shape[axis] = sizes.open[SYMBOL(size)];
                    }
                }
                if (rehearse(session, state, inputs, seen, outputs) == ARGAND_OUT_OF_MEMORY) return ARGAND_OUT_OF_MEMORY;
                break;
            }
        }
    }
    session->error[0] = '\0';
    for (int place = 0; place < OUTPUTS; place++) {  // For an output that comes back as an input.
        struct buffer *buffers = session->outputs[place];
        if (buffers[0].data && !reserve(&buffers[1], buffers[0].capacity, 0)) return NO_MEMORY;
    }
    return ARGAND_OK;
}
