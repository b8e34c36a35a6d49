// A processor from C, prepared twice, on blocks that have no byte to spare.

#include <argand/model.h>
#include <assert.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    model_processor *processor;
    float one = 0;
    assert(model_processor_create(&processor, 2) == ARGAND_OK);
    assert(model_process(processor, &one, &one, 1, NULL) && model_prepare(processor, 0) && model_prepare(NULL, 1));
    assert(model_flush(processor, &one, 1, NULL) && strstr(model_error(model_processor_session(processor)), "not prepared"));
    for (size_t most = 30; most < 1000; most *= 20) {
        size_t taken = 0, all = 0, given = 1;
        assert(model_prepare(processor, most) == ARGAND_OK);
        assert(model_process(processor, NULL, &one, 1, NULL) && !model_process(processor, NULL, NULL, 0, NULL));
        while (given) {
            size_t n = 1 + (size_t)rand() % most;
            float *in = calloc(n, sizeof *in), *out = malloc(n * sizeof *out);
            if (taken < 5000) {
                assert(model_process(processor, in, out, n, &given) == ARGAND_OK && given == n);
                taken += n;
            } else {
                assert(model_flush(processor, out, n, &given) == ARGAND_OK);
            }
            for (size_t at = 0; at < given; at++) assert(out[at] == 0);
            all += given;
            free(in), free(out);
        }
        assert(all == taken + model_latency(processor) && model_recover(processor) == 0);
    }
    model_processor_destroy(processor);
    return 0;
}
