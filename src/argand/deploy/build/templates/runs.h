// The caller of the generated code, on top of sessions.h.

static bool runs_here(const struct plan *plan) { return KINDS == 1 || (plan - plans) / (PLANS / KINDS) == this_kind(); }

static bool fits(const struct plan *plan, const struct sizes *sizes) {
    if (!runs_here(plan)) return false;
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

// Checks the sizes against a plan's guards, and gives its workspace, which has the status; or NULL, for want of memory.
static int64_t *measured(struct SESSION *session, int number, const struct sizes *sizes) {
    const struct plan *plan = &plans[number];
    int64_t *workspace = workspace_for(session, number);
    if (!workspace) return NULL;
    for (int at = 0; plan->given[at] >= 0; at++) workspace[plan->symbols + at] = sizes->open[plan->given[at]];
    plan->measure(workspace);
    return workspace;
}

// The first plan that these sizes would run on, or -1.
static inline int plan_for(struct SESSION *session, const struct sizes *sizes) {
    for (int number = 0; number < PLANS; number++) {
        const int64_t *workspace = fits(&plans[number], sizes) ? measured(session, number, sizes) : NULL;
        if (workspace && workspace[WORD_STATUS] != STATUS_GUARD_FAILED) return workspace[WORD_STATUS] ? -1 : number;
    }
    return -1;
}

// Outputs

// Gives an output memory that no input lies in.
static bool house(struct SESSION *session, int place, const argand_tensor *inputs, argand_tensor *output) {
    struct buffer *buffer = session->outputs[place];
    for (int input = 0; input < INPUTS; input++) {
        if (lies_in(buffer, inputs[input].data)) {
            buffer++;
            break;
        }
    }
    if (!reserve(buffer, bytes_of(&output_ports[place], output->shape), 0)) return false;
    output->data = buffer->data;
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
        if ((plan->homes[place] == EXTERNAL) != external) continue;
        outputs[place] = (argand_tensor){0};
        for (int axis = 0; axis < port->rank; axis++) outputs[place].shape[axis] = shape[axis];
        if (plan->homes[place] == DONATED) continue;
        if (!house(session, place, inputs, &outputs[place])) {
            workspace[WORD_STATUS] = STATUS_OUT_OF_MEMORY;
        } else if (external) {
            *address = (intptr_t)outputs[place].data;
        } else if (bytes_of(port, shape)) {
            memcpy((void *)outputs[place].data, (const void *)(intptr_t)*address, bytes_of(port, shape));
        }
    }
}

// State

static const argand_port *port_of(int pair) { return &input_ports[carried[pair].input]; }

static bool is_read(const struct SESSION *session, int pair, const struct held *held, const argand_tensor *inputs) {
    for (int input = 0; held && input < INPUTS; input++) {
        bool is_its_own = held == session->spare.held[pair] && input == carried[pair].input;
        if (!is_its_own && (lies_in(&held->plain, inputs[input].data) || lies_in(&held->ring, inputs[input].data))) return true;
    }
    return false;
}

// Lets go of the state that the last call gave as outputs. Any that comes back as an input stays shared, and so whole.
static void take_back_outputs(struct SESSION *session, struct STATE *state, const argand_tensor *inputs) {
    for (int pair = 0; pair < CARRIED; pair++) {
        struct held *exposed[] = {session->lent[pair], state->held[pair]}, **read = session->read[pair];
        for (int at = 0; at < 2 && carried[pair].is_donated; at++) {
            if (is_read(session, pair, read[at], inputs)) continue;
            release(&read[at]);
            if (is_read(session, pair, exposed[at], inputs)) read[at] = retain(exposed[at]);
        }
        release(&session->lent[pair]);
    }
}

// Gives a plan one tensor of state, in the form that it wants.
static bool hand_over(struct SESSION *session, struct STATE *state, int pair, int64_t *workspace) {
    const struct donation *donation = &plans[session->plan].donations[pair];
    struct held *held = state->held[pair];
    struct journal *journal = &session->journals[pair];
    int64_t *input = workspace + WORD_PORTS + carried[pair].input;
    if (donation->way == IN_A_RING) {
        return (*input = (intptr_t)in_ring(held, donation->axis, workspace[donation->size], state->is_prepared));
    }
    if (held->is_turned && !make_plain(held)) return false;
    *input = (intptr_t)held->value.data;
    if (donation->way == COPIED) return true;
    size_t entries = (size_t)workspace[donation->size];
    if (!reserve(&journal->places, entries * sizeof(int64_t), 0)) return false;
    if (!reserve(&journal->before, entries * held->port->element_bytes, 0)) return false;
    workspace[donation->port] = (intptr_t)memset(journal->places.data, 0, sizeof(int64_t));
    workspace[donation->port + 1] = (intptr_t)journal->before.data;
    return true;
}

// Undoes the last run.
static void take_back_writes(struct SESSION *session, struct STATE *state) {
    for (int pair = 0; pair < CARRIED; pair++) {
        if (plans[session->plan].donations[pair].way == JOURNALLED) take_back(&session->journals[pair], state->held[pair]);
    }
}

static argand_status make_room_for_next(struct SESSION *session, struct STATE *state, const argand_tensor *outputs) {
    for (int pair = 0; pair < CARRIED; pair++) {
        const struct donation *donation = &plans[session->plan].donations[pair];
        const int64_t *shape = outputs[carried[pair].output].shape;
        bool is_turned = donation->way == IN_A_RING && rows_along(donation->axis, port_of(pair), shape).count > 1;
        bool is_copied = donation->way == COPIED || (is_turned && !state->is_prepared);
        if (state->held[pair] && is_copied && !make_room(state->held[pair], shape)) return NO_MEMORY;
    }
    return ARGAND_OK;
}

// Given room, the state moves on to the outputs of the last run. Those that were donated are given their data.
static void carry(struct SESSION *session, struct STATE *state, argand_tensor *outputs) {
    for (int pair = 0; pair < CARRIED; pair++) {
        const struct donation *donation = &plans[session->plan].donations[pair];
        struct held *held = state->held[pair];
        argand_tensor *next = &outputs[carried[pair].output];
        if (!held) continue;
        held->has_begun = true;
        if (donation->way == COPIED) {
            take(held, *next);
            continue;
        }
        if (donation->way == IN_A_RING) move_on(held, session->workspaces[session->plan][donation->size], *next);
        if (donation->way == JOURNALLED) held->axis = -1;
        if (!state->is_prepared && held->is_turned) make_plain(held);
        if (!state->is_prepared) session->lent[pair] = retain(held);
        next->data = held->is_turned ? NULL : held->value.data;
    }
}

// Running

static int64_t attempt(struct SESSION *session, struct STATE *state, int number, const struct sizes *sizes,
                       const argand_tensor *inputs, argand_tensor *outputs) {
    const struct plan *plan = &plans[session->plan = number];
    int64_t *workspace = measured(session, number, sizes);
    if (!workspace) return STATUS_OUT_OF_MEMORY;
    if (workspace[WORD_STATUS] == STATUS_DONE) house_all(session, plan, workspace, true, inputs, outputs);
    if (workspace[WORD_STATUS] != STATUS_DONE) return workspace[WORD_STATUS];
    for (int place = 0; place < INPUTS; place++) workspace[WORD_PORTS + place] = (intptr_t)inputs[place].data;
    for (int pair = 0; pair < CARRIED; pair++) {
        if (state->held[pair] && !hand_over(session, state, pair, workspace)) return STATUS_OUT_OF_MEMORY;
    }
    if (RANDOM_PLANS > 0 && session->process && session->process != process_number()) make_up_seed(session);  // A fork.
    workspace[WORD_SEED] = session->seed;
    workspace[WORD_FLUSHES] = session->flushes_denormals;
    seat_operators(&session->operators, plan, workspace);
    ENTER(workspace, plan->run);
    if (workspace[WORD_STATUS] == STATUS_GUARD_FAILED) replay_operators(&session->operators, plan, workspace);
    if (workspace[WORD_STATUS] == STATUS_DONE) house_all(session, plan, workspace, false, inputs, outputs);
    if (workspace[WORD_STATUS] != STATUS_DONE) take_back_writes(session, state);
    session->seed = workspace[WORD_SEED];
    return workspace[WORD_STATUS];
}

// Tries each plan that fits, until one keeps all its guards.
static argand_status run_admitted(struct SESSION *session, struct STATE *state, const struct sizes *sizes,
                                  const argand_tensor *inputs, argand_tensor *outputs) {
    const char *guard = NULL;
    if (!open_operators(&session->operators, session->error, sizeof session->error)) return ARGAND_OPERATOR_FAILED;
    for (int number = 0; number < PLANS; number++) {
        if (!fits(&plans[number], sizes)) continue;
        switch (attempt(session, state, number, sizes, inputs, outputs)) {
        case STATUS_DONE:
            return ARGAND_OK;
        case STATUS_GUARD_FAILED:
            if (!guard) guard = plans[number].failures[session->workspaces[number][WORD_CHECK]];
            break;
        case STATUS_REQUIREMENT_FAILED:
            explain(session, "%s", plans[number].failures[session->workspaces[number][WORD_CHECK]]);
            explain_sizes(session, sizes);
            return ARGAND_INVALID_ARGUMENT;
        case STATUS_CALL_FAILED:
            explain_failure(&session->operators, session->error, sizeof session->error);
            return ARGAND_OPERATOR_FAILED;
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
    if (status) return status;
    struct STATE *spare = &session->spare;
    take_back_outputs(session, spare, inputs);
    for (int pair = 0; pair < CARRIED; pair++) {
        const struct held *held = spare->held[pair];
        const argand_tensor *input = &inputs[carried[pair].input];
        bool is_there = held && held->users == 1 && held->value.data == input->data &&
                        !memcmp(held->value.shape, input->shape, (size_t)held->port->rank * sizeof input->shape[0]);
        if (carried[pair].is_donated && !is_there && !assign(&spare->held[pair], port_of(pair), *input)) return NO_MEMORY;
    }
    if ((status = run_admitted(session, spare, &sizes, inputs, outputs))) return status;
    if ((status = make_room_for_next(session, spare, outputs))) return take_back_writes(session, spare), status;
    carry(session, spare, outputs);
    return ARGAND_OK;
}
