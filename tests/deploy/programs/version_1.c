// Uses all of the first version of the C interface, on a model with a delay line and a table that are both large.
// It leans on each promise of that version about how long a pointer lasts.

#include <argand/memory.h>
#include <assert.h>
#include <string.h>

static float x[8];
static int64_t at[1];
static argand_tensor inputs[MEMORY_INPUTS] = {[MEMORY_INPUT_X] = {x, {0}}, [MEMORY_INPUT_AT] = {at, {0}}};

// The line is [8, 1024], and the table [1024, 8].
static float line(argand_tensor tensor, int age) { return ((const float *)tensor.data)[2 * 1024 - 1 - age]; }
static float table(argand_tensor tensor, int row) { return ((const float *)tensor.data)[8 * row + 1]; }

static void step(memory_session *session, memory_state *state, int value, argand_tensor *outputs) {
    x[1] = (float)value, at[0] = value;
    assert(memory_step(session, state, inputs, outputs) == ARGAND_OK);
}

static void expect(const argand_tensor *outputs, int last) {
    for (int value = 1; value <= last; value++) {
        assert(line(outputs[MEMORY_OUTPUT_LINE_NEXT], last - value) == value);
        assert(table(outputs[MEMORY_OUTPUT_TABLE_NEXT], value) == value);
    }
    assert(line(outputs[MEMORY_OUTPUT_LINE_NEXT], last) == 0 && table(outputs[MEMORY_OUTPUT_TABLE_NEXT], last + 1) == 0);
}

int main(void) {
    memory_session *first, *second;
    memory_state *state, *copy;
    argand_tensor outputs[MEMORY_OUTPUTS], others[MEMORY_OUTPUTS];
    assert(!memory_session_create(&first, 1) && !memory_session_create(&second, 2) && !memory_state_create(&state, NULL));
    memory_session_seed(first, 1);
    assert(!strcmp(memory_input_port(MEMORY_INPUT_LINE)->name, "line") && !memory_output_port(MEMORY_OUTPUTS));
    assert(!memory_state_get(state, MEMORY_INPUT_LINE).data);
    for (int value = 1; value <= 3; value++) step(first, state, value, outputs);

    // Outputs last while another session steps the state, and a copy goes its own way.
    assert(!memory_state_create(&copy, state));
    step(second, state, 4, others);
    expect(outputs, 3), expect(others, 4);
    assert(table(memory_state_get(copy, MEMORY_INPUT_TABLE), 4) == 0);

    // A step that fails changes nothing.
    at[0] = 5000;
    assert(memory_step(first, state, inputs, outputs) == ARGAND_INVALID_ARGUMENT && *memory_error(first));
    step(first, state, 5, outputs);

    // Outputs outlive a reset, and the state itself.
    assert(!memory_state_set(copy, MEMORY_INPUT_TABLE, &outputs[MEMORY_OUTPUT_TABLE_NEXT]));
    memory_state_reset(state);
    step(second, state, 1, others);
    memory_state_destroy(state);
    expect(outputs, 5), expect(others, 1);

    // A run takes the last outputs as inputs, and writes to nobody else's.
    argand_tensor by_hand[MEMORY_INPUTS];
    memcpy(by_hand, inputs, sizeof inputs);
    for (int value = 6; value <= 9; value++) {
        x[1] = (float)value, at[0] = value;
        by_hand[MEMORY_INPUT_LINE] = outputs[MEMORY_OUTPUT_LINE_NEXT];
        by_hand[MEMORY_INPUT_TABLE] = value == 6 ? memory_state_get(copy, MEMORY_INPUT_TABLE) : outputs[MEMORY_OUTPUT_TABLE_NEXT];
        assert(memory_run(first, by_hand, outputs) == ARGAND_OK);
        expect(outputs, value);
    }
    assert(table(memory_state_get(copy, MEMORY_INPUT_TABLE), 6) == 0);

    // A step may take its data from the very state that it writes to. This moves half of row 2 and of row 3 to row 3.
    step(first, copy, 6, outputs);
    inputs[MEMORY_INPUT_X].data = (const float *)outputs[MEMORY_OUTPUT_TABLE_NEXT].data + 8 * 2 + 4;
    step(first, copy, 3, outputs);
    assert(((const float *)outputs[MEMORY_OUTPUT_Y].data)[5] == 3 && table(outputs[MEMORY_OUTPUT_TABLE_NEXT], 3) == 0);

    memory_state_destroy(copy);
    memory_session_destroy(first), memory_session_destroy(second);
    return 0;
}
