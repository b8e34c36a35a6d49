// The model `memory`, compiled by Argand for avx2. The weights are inside the library.
//
//     memory_session *session;
//     if (memory_session_create(&session, 1) != ARGAND_OK) return;
//
//     argand_tensor inputs[MEMORY_INPUTS] = {...}, outputs[MEMORY_OUTPUTS];
//     if (memory_run(session, inputs, outputs) != ARGAND_OK)
//         puts(memory_error(session));
//
//     memory_session_destroy(session);

#ifndef ARGAND_MODEL_MEMORY_H
#define ARGAND_MODEL_MEMORY_H

#include "argand.h"

#if ARGAND_INTERFACE_VERSION != 1
#error "the libraries in this program come from releases of Argand that do not mix: build them again"
#endif

#ifdef __cplusplus
extern "C" {
#endif

// The place of each input, with its name in the model and its type.
enum memory_input {
    MEMORY_INPUT_X,      // "x" float32[8]
    MEMORY_INPUT_AT,     // "at" int64[1]
    MEMORY_INPUT_LINE,   // "line" float32[8, 1024]
    MEMORY_INPUT_TABLE,  // "table" float32[1024, 8]
    MEMORY_INPUTS
};

// The place of each output, with its name in the model and its type.
enum memory_output {
    MEMORY_OUTPUT_Y,           // "y" float32[8]
    MEMORY_OUTPUT_LINE_NEXT,   // "line_next" float32[8, 1024]
    MEMORY_OUTPUT_TABLE_NEXT,  // "table_next" float32[1024, 8]
    MEMORY_OUTPUTS
};

// The same, for a program to read. Gives NULL past the end.
ARGAND_API const argand_port *memory_input_port(int input);
ARGAND_API const argand_port *memory_output_port(int output);

// A session holds threads and working memory, and takes one call at a time. Any number may run at once.
typedef struct memory_session memory_session;

// `threads` counts the caller's own, and 0 means one for each core. On failure, `*session` is NULL.
ARGAND_API argand_status memory_session_create(memory_session **session, int threads);
ARGAND_API void memory_session_destroy(memory_session *session);

// Makes the model's random numbers repeatable. Until then, they differ from one session to the next.
ARGAND_API void memory_session_seed(memory_session *session, uint64_t seed);

// Runs the model on MEMORY_INPUTS tensors, and fills in MEMORY_OUTPUTS tensors.
//
// The outputs' elements belong to the session, and last until its next call, which may take them as inputs.
// Memory is allocated only for sizes that are new to the session.
ARGAND_API argand_status memory_run(
    memory_session *session, const argand_tensor *inputs, argand_tensor *outputs);

// Why the session's last call failed, or "" if it did not.
ARGAND_API const char *memory_error(const memory_session *session);

// What the model remembers from one step to the next:
//   - MEMORY_INPUT_LINE is fed by MEMORY_OUTPUT_LINE_NEXT
//   - MEMORY_INPUT_TABLE is fed by MEMORY_OUTPUT_TABLE_NEXT
// Keep one for each stream. Any session may step it.
typedef struct memory_state memory_state;

// A copy of `original`, or if that is NULL, a state at its beginning.
ARGAND_API argand_status memory_state_create(
    memory_state **state, const memory_state *original);
ARGAND_API void memory_state_destroy(memory_state *state);

// Goes back to the beginning, at which the batch size may be another.
ARGAND_API void memory_state_reset(memory_state *state);

// One input's present value, which lasts until the state changes. Its data is NULL before the first step.
ARGAND_API argand_tensor memory_state_get(const memory_state *state, int input);
ARGAND_API argand_status memory_state_set(
    memory_state *state, int input, const argand_tensor *value);

// As a run, except that `state` stands in for the inputs that it holds, and then takes their next values.
// A step that fails leaves it as it was.
ARGAND_API argand_status memory_step(
    memory_session *session, memory_state *state,
    const argand_tensor *inputs, argand_tensor *outputs);

#ifdef __cplusplus
}
#endif

#endif
