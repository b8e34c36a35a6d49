// Steps a model with an input `x` of [1, 16, n] 10,000 times at random sizes. The argument names a fault to plant.

#include <argand/model.hpp>
#include <cmath>
#include <random>

#include "counting.h"

int main(int, char **argv) {
    Counts *shared = watch();
    std::string fault = argv[1];
    argand::model::Session session(1);
    argand::model::State state;
    std::vector<float> x(16 * 700, 0.25f);
    argand::model::Inputs inputs;
    inputs.x = x;
    if (fault != "unprepared") session.prepare(state, inputs);
    std::minstd_rand random;

    start_counting(shared);
    bool is_right = true;
    for (int block = 0; block < 10000; block++) {
        inputs.x = {x.data(), {1, 16, 1 + static_cast<int64_t>(random() % (block % 2 ? 8 : 700))}};
        x[0] = block % 500 == 7 ? NAN : 0.25f;
        float y = session.step(state, inputs).y[0];
        is_right &= std::isnan(y) == std::isnan(x[0]);
        if (std::isnan(y)) is_right &= state.recover();
        if (block % 700 == 0) is_right &= state.get_h().size() == 16 * 512;
        if (block % 1000 == 0) state.reset();
        if (block == 5000 && fault == "planted") offend();
    }
    report_counts(is_right);
}
