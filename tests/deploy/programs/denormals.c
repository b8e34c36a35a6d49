// Multiplies denormal numbers by a large one on two threads, and minds its own floating-point flags.

#include <argand/model.h>
#include <assert.h>
#include <fenv.h>
#include <stdio.h>

enum { COUNT = 1 << 19 };
static float x[COUNT];

static int zeros(model_session *session) {
    argand_tensor input = {x, {COUNT}}, output;
    int count = 0;
    assert(model_run(session, &input, &output) == ARGAND_OK);
    for (int at = 0; at < COUNT; at++) count += ((const float *)output.data)[at] == 0;
    return count;
}

int main(void) {
    volatile float faint = 1e-40f;
    model_session *session;
    for (int at = 0; at < COUNT; at++) x[at] = faint;
    assert(model_session_create(&session, 2) == ARGAND_OK);
    for (int turn = 0; turn < 4; turn++) {
        fesetround(FE_UPWARD);
        assert(zeros(session) == COUNT);
        assert(fegetround() == FE_UPWARD && faint * 2 > 0);
        fesetround(FE_TONEAREST);
        model_session_flush_denormals(session, 0);
        assert(zeros(session) == 0);
        model_session_flush_denormals(session, 1);
    }
    model_session_destroy(session);
    return 0;
}
