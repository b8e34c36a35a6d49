// Signals in blocks of any size, on top of streams.h, for a model that `argand streamable` wrote.
//
// Such a model steps by whole periods, in each of which every signal moves on by its rate. A queue before each input
// gathers those periods, and one after each output hands out as much as the caller's block is long.

struct queue {
    struct buffer memory;
    struct rows rows;  // Their length is its capacity.
    int64_t filled;
    int64_t passed;  // How much of the signal the caller has given or taken.
    int64_t length;  // That of the model's whole output, once it is known.
};

struct PROCESSOR {
    struct SESSION *session;
    struct STATE *state, warm;  // The second is the first after the warm-up.
    bool is_warm;
    enum { UNPREPARED, RUNNING, ENDING, BROKEN } phase;
    struct held *fixed[INPUTS];
    struct queue before[SIGNALS_IN], after[SIGNALS_OUT];
    struct buffer staged[SIGNALS_IN];
    argand_tensor inputs[INPUTS], outputs[OUTPUTS];
    int64_t max_block, unit, most_periods;
    int64_t saved;  // How much less the outputs need lag, as blocks are multiples of the unit.
    int64_t position, stop;  // In periods. The stop is UNKNOWN until a step has seen the end.
};

#define UNKNOWN INT64_MAX

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t clamped(int64_t value, int64_t most) { return value < 0 ? 0 : least(value, most); }

// How far a signal has come when the first input has come so far.
static int64_t in_step(const struct signal *signal, int64_t clock) {
    int64_t rate = signals_in[0].rate;
    return clock / rate * signal->rate + clock % rate * signal->rate / rate;
}

static int64_t rounded_down(int64_t value, int64_t unit) { return value - (value % unit + unit) % unit; }

// An output is furthest behind just before a step. With so many zeros first, it keeps pace even then.
static int64_t zeros_before(const struct PROCESSOR *processor, const struct signal *output) {
    int64_t rate = signals_in[0].rate, due = rounded_down((LAST_WAIT - processor->saved) * output->rate, rate) / rate;
    return clamped(due + output->skip, INT64_MAX);
}

static size_t delay_of(const struct PROCESSOR *processor, int output) {
    for (int at = 0; processor && at < SIGNALS_OUT; at++) {
        if (signals_out[at].port == output) return (size_t)zeros_before(processor, &signals_out[at]);
    }
    return 0;
}

static size_t latency_of(const struct PROCESSOR *processor) {
    return (size_t)clamped(LATENCY - (processor ? processor->saved : 0), INT64_MAX);
}

// Copies `count` places of each row, or zeros if `from` is NULL. Each side has rows of its own length.
static void copy_rows(struct rows rows, void *to, int64_t to_length, int64_t to_start, const void *from,
                      int64_t from_length, int64_t from_start, int64_t count) {
    for (size_t row = 0; count > 0 && row < rows.count; row++) {
        char *target = (char *)to + (row * (size_t)to_length + (size_t)to_start) * rows.bytes;
        size_t source = (row * (size_t)from_length + (size_t)from_start) * rows.bytes, bytes = (size_t)count * rows.bytes;
        from ? memmove(target, (const char *)from + source, bytes) : memset(target, 0, bytes);
    }
}

static void enqueue(struct queue *queue, const void *from, int64_t length, int64_t start, int64_t count) {
    copy_rows(queue->rows, queue->memory.data, (int64_t)queue->rows.length, queue->filled, from, length, start, count);
    queue->filled += count;
}

static void dequeue(struct queue *queue, void *to, int64_t length, int64_t start, int64_t count) {
    int64_t capacity = (int64_t)queue->rows.length;
    copy_rows(queue->rows, to, length, start, queue->memory.data, capacity, 0, count);
    queue->filled -= count;
    copy_rows(queue->rows, queue->memory.data, capacity, 0, queue->memory.data, capacity, count, queue->filled);
}

// Gives each streamed input so many periods: what is queued, and then zeros.
static void stage(struct PROCESSOR *processor, int64_t periods) {
    for (int at = 0; at < SIGNALS_IN; at++) {
        struct queue *queue = &processor->before[at];
        void *staged = processor->staged[at].data;
        int64_t length = periods * signals_in[at].rate, count = least(queue->filled, length);
        dequeue(queue, staged, length, 0, count);
        copy_rows(queue->rows, staged, length, count, NULL, 0, 0, length - count);
        processor->inputs[signals_in[at].port].shape[signals_in[at].axis] = length;
    }
}

// Queues what a step gave of an output, but for what lies before its start or past its end.
static void collect(struct PROCESSOR *processor, int at, int64_t periods) {
    const struct signal *signal = &signals_out[at];
    struct queue *queue = &processor->after[at];
    int64_t length = periods * signal->rate, first = processor->position * signal->rate - signal->skip;
    int64_t start = clamped(-first, length), end = queue->length == UNKNOWN ? length : clamped(queue->length - first, length);
    if (start < end) enqueue(queue, processor->outputs[signal->port].data, length, start, end - start);
}

static argand_status advance(struct PROCESSOR *processor, int64_t periods) {
    struct SESSION *session = processor->session;
    stage(processor, periods);
    argand_status status = step(session, processor->state, processor->inputs, processor->outputs);
    if (status) return status;
    if (processor->phase == ENDING && processor->stop == UNKNOWN) {
        const int64_t *totals = get_state(processor->state, TOTAL_INPUT).data;
        if ((processor->stop = totals[0]) < 0) {
            return FAIL(ARGAND_INVALID_ARGUMENT, "the model takes no signal of length %" PRId64, processor->before[0].passed);
        }
        for (int at = 0; at < SIGNALS_OUT; at++) processor->after[at].length = totals[1 + at];
    }
    for (int at = 0; at < SIGNALS_OUT; at++) collect(processor, at, periods);
    processor->position += periods;
    return ARGAND_OK;
}

// Steps for as long as there is input, and room for the output.
static argand_status pump(struct PROCESSOR *processor) {
    for (;;) {
        int64_t periods = processor->most_periods;
        if (processor->phase == ENDING) {
            periods = processor->stop == UNKNOWN ? STEP : clamped(processor->stop - processor->position + STEP - 1, periods);
        }
        for (int at = 0; at < SIGNALS_IN && processor->phase != ENDING; at++) {
            periods = least(periods, processor->before[at].filled / signals_in[at].rate);
        }
        for (int at = 0; at < SIGNALS_OUT; at++) {
            const struct queue *queue = &processor->after[at];
            periods = least(periods, ((int64_t)queue->rows.length - queue->filled) / signals_out[at].rate);
        }
        if (periods < STEP) return ARGAND_OK;
        argand_status status = advance(processor, periods - periods % STEP);
        if (status) return processor->phase = BROKEN, status;
    }
}

// Up to `most` places of an output: first the zeros of its delay, and then what is queued.
static size_t hand_out(struct PROCESSOR *processor, int at, void *to, int64_t most) {
    struct queue *queue = &processor->after[at];
    int64_t zeros = clamped(zeros_before(processor, &signals_out[at]) - queue->passed, most);
    int64_t count = least(zeros + queue->filled, most);
    copy_rows(queue->rows, to, count, 0, NULL, 0, 0, zeros);
    dequeue(queue, to, count, zeros, count - zeros);
    queue->passed += count;
    return (size_t)count;
}

static argand_status check_block(struct PROCESSOR *processor, void *const *outputs, size_t count) {
    if (!processor) return ARGAND_INVALID_ARGUMENT;
    struct SESSION *session = processor->session;
    session->error[0] = '\0';
    if (processor->phase == UNPREPARED) return FAIL(ARGAND_INVALID_ARGUMENT, "the processor is not prepared");
    if (processor->phase == BROKEN) return FAIL(ARGAND_INVALID_ARGUMENT, "an earlier call failed. Reset the processor");
    if (count > (size_t)processor->max_block) {
        return FAIL(ARGAND_INVALID_ARGUMENT, "a block of %zu is longer than the %" PRId64 " that was prepared for", count,
                    processor->max_block);
    }
    for (int at = 0; at < SIGNALS_OUT && count; at++) {
        const char *name = output_ports[signals_out[at].port].name;
        if (!outputs[at]) return FAIL(ARGAND_INVALID_ARGUMENT, "output '%s' is NULL", name);
    }
    return ARGAND_OK;
}

static argand_status process(struct PROCESSOR *processor, const void *const *inputs, void *const *outputs, size_t count,
                             size_t *given) {
    argand_status status = check_block(processor, outputs, count);
    if (status) return status;
    struct SESSION *session = processor->session;
    int64_t clock = processor->before[0].passed + (int64_t)count;
    if (processor->phase == ENDING) return FAIL(ARGAND_INVALID_ARGUMENT, "the signal has ended. Reset the processor");
    if (processor->before[0].passed % processor->unit) {
        return FAIL(ARGAND_INVALID_ARGUMENT, "the last block was no multiple of %" PRId64 ", so only a flush may follow",
                    processor->unit);
    }
    if (clock > LONGEST) return FAIL(ARGAND_INVALID_ARGUMENT, "the model takes no signal longer than %" PRId64, LONGEST);
    for (int at = 0; at < SIGNALS_IN && count; at++) {
        if (!inputs[at]) return FAIL(ARGAND_INVALID_ARGUMENT, "input '%s' is NULL", input_ports[signals_in[at].port].name);
    }
    for (int at = 0; at < SIGNALS_IN; at++) {
        struct queue *queue = &processor->before[at];
        int64_t length = in_step(&signals_in[at], clock) - queue->passed;
        enqueue(queue, inputs[at], length, 0, length);
        queue->passed += length;
    }
    if ((status = pump(processor))) return status;
    for (int at = 0; at < SIGNALS_OUT; at++) {
        size_t length = hand_out(processor, at, outputs[at], in_step(&signals_out[at], clock) - processor->after[at].passed);
        if (given) given[at] = length;
    }
    return ARGAND_OK;
}

static argand_status end_signal(struct PROCESSOR *processor) {
    struct SESSION *session = processor->session;
    int64_t lengths[SIGNALS_IN];
    for (int at = 0; at < SIGNALS_IN; at++) {
        if (!(lengths[at] = processor->before[at].passed)) {
            return FAIL(ARGAND_INVALID_ARGUMENT, "input '%s' ends before it has begun", input_ports[signals_in[at].port].name);
        }
    }
    processor->phase = ENDING;
    return set_state(processor->state, LENGTH_INPUT, &(argand_tensor){lengths, {SIGNALS_IN}});
}

static argand_status flush(struct PROCESSOR *processor, void *const *outputs, size_t count, size_t *given) {
    argand_status status = check_block(processor, outputs, count);
    if (status) return status;
    struct SESSION *session = processor->session;
    if (!count || !given) return FAIL(ARGAND_INVALID_ARGUMENT, "a flush needs a block, and `given`");
    bool is_empty = !processor->before[0].passed;
    if (!is_empty && processor->phase == RUNNING) status = end_signal(processor);
    if (!is_empty && !status) status = pump(processor);
    for (int at = 0; at < SIGNALS_OUT && !status; at++) {
        int64_t most = ((int64_t)count * signals_out[at].rate + signals_in[0].rate - 1) / signals_in[0].rate;
        given[at] = is_empty ? 0 : hand_out(processor, at, outputs[at], most);
    }
    return status;
}

// A model that pads its own start steps over that padding once, and later begins from a copy of the state.
static argand_status warm_up(struct PROCESSOR *processor) {
    struct SESSION *session = processor->session;
    reset_state(processor->state);
    for (processor->position = 0; !processor->is_warm && processor->position < WARM_UP;) {
        argand_status status = advance(processor, least(WARM_UP - processor->position, processor->most_periods));
        if (status) return status;
    }
    struct STATE *from = processor->is_warm ? &processor->warm : processor->state;
    struct STATE *to = processor->is_warm ? processor->state : &processor->warm;
    for (int pair = 0; WARM_UP > 0 && pair < CARRIED; pair++) {
        if (!assign(&to->held[pair], port_of(pair), get_state(from, carried[pair].input))) return NO_MEMORY;
    }
    processor->is_warm = true;
    processor->position = WARM_UP;
    return ARGAND_OK;
}

static argand_status reset(struct PROCESSOR *processor) {
    if (!processor) return ARGAND_INVALID_ARGUMENT;
    if (processor->phase == UNPREPARED) return ARGAND_OK;
    processor->phase = RUNNING;
    processor->stop = UNKNOWN;
    for (int at = 0; at < SIGNALS_IN; at++) processor->before[at].filled = processor->before[at].passed = 0;
    for (int at = 0; at < SIGNALS_OUT; at++) {
        processor->after[at].filled = processor->after[at].passed = 0;
        processor->after[at].length = UNKNOWN;
    }
    argand_status status = warm_up(processor);
    for (int at = 0; at < SIGNALS_IN; at++) {
        enqueue(&processor->before[at], NULL, 0, 0, signals_in[at].skip - WARM_UP * signals_in[at].rate);
    }
    if (status) processor->phase = BROKEN;
    return status;
}

static int64_t recover(struct PROCESSOR *processor) {
    if (!processor || processor->phase == UNPREPARED) return 0;
    int64_t count = recover_state(processor->state);
    for (int at = 0; at < SIGNALS_IN + SIGNALS_OUT; at++) {
        bool is_input = at < SIGNALS_IN;
        const struct queue *queue = is_input ? &processor->before[at] : &processor->after[at - SIGNALS_IN];
        const argand_port *port = is_input ? &input_ports[signals_in[at].port] : &output_ports[signals_out[at - SIGNALS_IN].port];
        for (size_t row = 0; row < queue->rows.count; row++) {
            char *start = (char *)queue->memory.data + row * queue->rows.length * queue->rows.bytes;
            count += count_spoilt(port, start, (size_t)queue->filled * queue->rows.bytes, NULL, true);
        }
    }
    return count;
}

// Room for a block, and for what may be waiting when it comes.
static bool make_queue(struct queue *queue, const struct signal *signal, const argand_port *port, argand_tensor like,
                       int64_t block_periods) {
    like.shape[signal->axis] = (block_periods + SLACK) * signal->rate;
    queue->rows = rows_along(signal->axis, port, like.shape);
    queue->filled = 0;
    if (!reserve(&queue->memory, bytes_of(port, like.shape), 0)) return false;
    return memset(queue->memory.data, 0, queue->memory.capacity);
}

static argand_status prepare_processor(struct PROCESSOR *processor, size_t max_block, size_t unit) {
    if (!processor) return ARGAND_INVALID_ARGUMENT;
    struct SESSION *session = processor->session;
    session->error[0] = '\0';
    if (max_block < 1 || max_block > INT32_MAX) return FAIL(ARGAND_INVALID_ARGUMENT, "%zu cannot be the longest block", max_block);
    if (unit < 1 || unit > max_block) return FAIL(ARGAND_INVALID_ARGUMENT, "no block is a multiple of %zu", unit);
    int64_t shared = least((int64_t)unit, STEP * signals_in[0].rate);  // Blocks end at multiples of this within a step.
    while ((int64_t)unit % shared || STEP * signals_in[0].rate % shared) shared--;
    processor->unit = (int64_t)unit;
    processor->saved = LAST_WAIT - rounded_down(LAST_WAIT, shared);
    int64_t block_periods = (least((int64_t)max_block, LONGEST) + signals_in[0].rate - 1) / signals_in[0].rate;
    processor->phase = UNPREPARED;
    processor->is_warm = false;
    processor->max_block = (int64_t)max_block;
    processor->most_periods = HAS_FIXED_STEP ? STEP : block_periods;
    for (int at = 0; at < SIGNALS_IN; at++) {
        const struct signal *signal = &signals_in[at];
        argand_tensor *input = &processor->inputs[signal->port];
        memcpy(input->shape, signal->shape, sizeof input->shape);
        if (!make_queue(&processor->before[at], signal, &input_ports[signal->port], *input, block_periods)) return NO_MEMORY;
        if (!reserve(&processor->staged[at], processor->before[at].memory.capacity, 0)) return NO_MEMORY;
        input->data = processor->staged[at].data;
    }

    struct sizes sizes;
    bool seen[PLANS] = {false};
    reset_state(processor->state);
    stage(processor, processor->most_periods);
    argand_status status = begin_preparing(session, processor->state, processor->inputs, &sizes, seen, processor->outputs);
    for (int64_t periods = processor->most_periods - STEP; periods > 0 && !status; periods -= STEP) {
        for (int at = 0; at < SIGNALS_IN; at++) {
            sizes.open[SYMBOL(input_shapes[signals_in[at].port][signals_in[at].axis])] = periods * signals_in[at].rate;
        }
        int number = plan_for(session, &sizes);
        if (number >= 0 && seen[number]) continue;
        stage(processor, periods);
        status = rehearse(session, processor->state, processor->inputs, seen, processor->outputs);
    }
    for (int at = 0; at < SIGNALS_OUT && !status; at++) {
        const struct signal *signal = &signals_out[at];
        argand_tensor like = processor->outputs[signal->port];
        if (!make_queue(&processor->after[at], signal, &output_ports[signal->port], like, block_periods)) return NO_MEMORY;
    }
    if (status) return status;
    processor->phase = RUNNING;
    return reset(processor);
}

static argand_status set_fixed(struct PROCESSOR *processor, int input, const argand_tensor *given) {
    if (!processor) return ARGAND_INVALID_ARGUMENT;
    struct SESSION *session = processor->session;
    session->error[0] = '\0';
    bool is_fixed = given && input >= 0 && input < INPUTS && pair_of(input) < 0;
    for (int at = 0; at < SIGNALS_IN; at++) is_fixed &= signals_in[at].port != input;
    if (!is_fixed) return FAIL(ARGAND_INVALID_ARGUMENT, "only an input that is neither a signal nor state is given a value");
    struct sizes sizes = unknown_sizes();
    argand_tensor value = *given;
    argand_status status = admit(session, input, &value, &sizes);
    if (status) return status;
    if (!assign(&processor->fixed[input], &input_ports[input], value)) return NO_MEMORY;
    size_t shape_bytes = (size_t)input_ports[input].rank * sizeof value.shape[0];
    if (memcmp(processor->inputs[input].shape, value.shape, shape_bytes)) processor->phase = UNPREPARED;
    processor->inputs[input] = processor->fixed[input]->value;
    processor->is_warm = false;
    return processor->before[0].passed ? ARGAND_OK : reset(processor);
}

static argand_tensor get_result(const struct PROCESSOR *processor, int output) {
    bool has_stepped = processor && processor->phase != UNPREPARED && processor->position > WARM_UP;
    return has_stepped && output >= 0 && output < OUTPUTS ? processor->outputs[output] : (argand_tensor){0};
}

static void destroy_processor(struct PROCESSOR *processor) {
    if (!processor) return;
    destroy_session(processor->session);
    destroy_state(processor->state);
    for (int pair = 0; pair < CARRIED; pair++) release(&processor->warm.held[pair]);
    for (int input = 0; input < INPUTS; input++) release(&processor->fixed[input]);
    for (int at = 0; at < SIGNALS_IN; at++) free_aligned(processor->before[at].memory.data), free_aligned(processor->staged[at].data);
    for (int at = 0; at < SIGNALS_OUT; at++) free_aligned(processor->after[at].memory.data);
    free(processor);
}

static argand_status create_processor(struct PROCESSOR **made, int threads) {
    if (!made) return ARGAND_INVALID_ARGUMENT;
    if (!(*made = calloc(1, sizeof **made))) return ARGAND_OUT_OF_MEMORY;
    argand_status status = create_session(&(*made)->session, threads);
    if (!status) status = create_state(&(*made)->state, NULL);
    if (status) destroy_processor(*made), *made = NULL;
    return status;
}
