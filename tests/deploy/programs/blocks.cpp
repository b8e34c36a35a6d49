// Gives a processor of one signal 10,000 blocks of random sizes, with flushes, resets and NaNs among them.

#include <argand/model.hpp>
#include <cmath>
#include <random>

#include "counting.h"

int main(int, char **argv) {
    Counts *shared = watch();
    bool offends = std::string(argv[1]) == "planted";
    constexpr size_t MOST = 700;
    argand::model::Processor processor;
    processor.prepare(MOST);
    std::minstd_rand random;
    float audio[MOST];

    start_counting(shared);
    bool is_right = true;
    for (int block = 1; block <= 10000; block++) {
        size_t n = block % 500 == 250 ? MOST : random() % (block % 2 ? 8 : MOST + 1);
        std::generate_n(audio, n, [&] { return static_cast<float>(random() % 2000) / 1000 - 1; });
        if (block % 500 == 250) audio[MOST - 20] = NAN;
        is_right &= processor.process(audio, audio, n) == n;
        if (block % 500 == 250) {
            is_right &= processor.recover();
        } else {
            is_right &= std::all_of(audio, audio + n, [](float y) { return std::isfinite(y); });
        }
        if (block % 1000 == 0) {
            size_t rest = 0;
            while (size_t given = processor.flush(audio, 1 + random() % MOST)) rest += given;
            is_right &= rest > 0;
            processor.reset();
        }
        if (block == 5000 && offends) offend();
    }
    report_counts(is_right);
}
