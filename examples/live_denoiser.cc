// Denoises raw float32 audio from standard input to standard output, in blocks as uneven as an audio host's.
//
//     python examples/live_denoiser.py denoiser
//     c++ -std=c++17 -I denoiser/include examples/live_denoiser.cc denoiser/lib/libdenoiser.a -pthread -o denoise

#include <argand/denoiser.hpp>
#include <cstdio>
#include <cstdlib>

int main() {
    constexpr size_t MAX_BLOCK = 512;
    float in[MAX_BLOCK], out[MAX_BLOCK];

    argand::denoiser::Processor denoiser;
    denoiser.prepare(MAX_BLOCK);
    std::fprintf(stderr, "The latency is %zu samples.\n", denoiser.latency());

    while (size_t n = std::fread(in, sizeof *in, 1 + std::rand() % MAX_BLOCK, stdin)) {
        denoiser.process(in, out, n);  // All that an audio callback does.
        std::fwrite(out, sizeof *out, n, stdout);
    }
    while (size_t n = denoiser.flush(out, MAX_BLOCK)) std::fwrite(out, sizeof *out, n, stdout);
}
