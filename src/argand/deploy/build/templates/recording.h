// Reads recording.bin, which holds calls of the model as Argand's NumPy kernels answered them.
//
// The file is of 64-bit integers: the number of calls, and for each, two flags and then a tensor for every
// input and output. A tensor is ARGAND_MAX_RANK sizes, a number of bytes, and those bytes, padded to 8.

#ifndef RECORDING_H
#define RECORDING_H

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <argand/argand.h>

// The exit status that test runners take for a skip.
enum { CANNOT_RUN_HERE = 77 };

typedef struct recording {
    int64_t *words;
    size_t count, next;
    int64_t calls_left;
    bool is_step;    // Whether this call is the next step of a stream.
    bool is_random;  // Whether each run gives other outputs, so that there is nothing to compare.
} recording;

static inline const int64_t *recording_take(recording *from, size_t count) {
    if (count > from->count - from->next) {
        fputs("the recording is cut short\n", stderr);
        exit(EXIT_FAILURE);
    }
    from->next += count;
    return from->words + from->next - count;
}

// The file that the first argument names, or else the one beside the source file `example`.
static inline recording recording_open(int argc, char **argv, const char *example) {
    const char *slash = NULL;
    for (const char *letter = example; *letter; letter++) {
        if (*letter == '/' || *letter == '\\') slash = letter;
    }
    char beside[4096];
    snprintf(beside, sizeof beside, "%.*srecording.bin", slash ? (int)(slash + 1 - example) : 0, example);
    const char *path = argc > 1 ? argv[1] : beside;

    FILE *file = fopen(path, "rb");
    long bytes = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    recording opened = {bytes > 0 ? (int64_t *)malloc((size_t)bytes) : NULL, 0, 0, 0, false, false};
    if (!opened.words) {
        fprintf(stderr, "cannot read %s: give the path of recording.bin as the first argument\n", path);
        exit(EXIT_FAILURE);
    }
    rewind(file);
    opened.count = fread(opened.words, 8, (size_t)bytes / 8, file);
    fclose(file);
    opened.calls_left = *recording_take(&opened, 1);
    return opened;
}

static inline void recording_close(recording *from) { free(from->words); }

// Moves to the next call, if there is one.
static inline bool recording_next(recording *from) {
    if (from->calls_left-- <= 0) return false;
    from->is_step = *recording_take(from, 1) != 0;
    from->is_random = *recording_take(from, 1) != 0;
    return true;
}

// Gives the call's inputs, and the second time, its outputs.
static inline void recording_read(recording *from, argand_tensor *tensors, int count) {
    for (int place = 0; place < count; place++) {
        memcpy(tensors[place].shape, recording_take(from, ARGAND_MAX_RANK), sizeof tensors[place].shape);
        tensors[place].data = recording_take(from, ((size_t)*recording_take(from, 1) + 7) / 8);
    }
}

// One number of a tensor. Each part of a complex element counts as one.
static inline double recording_number(argand_dtype dtype, const void *data, size_t index) {
    switch (dtype) {
    case ARGAND_FLOAT32: case ARGAND_COMPLEX64: return ((const float *)data)[index];
    case ARGAND_FLOAT64: case ARGAND_COMPLEX128: return ((const double *)data)[index];
    case ARGAND_UINT8: case ARGAND_BOOL: return ((const uint8_t *)data)[index];
    case ARGAND_UINT16: return ((const uint16_t *)data)[index];
    case ARGAND_UINT32: return ((const uint32_t *)data)[index];
    case ARGAND_UINT64: return (double)((const uint64_t *)data)[index];
    case ARGAND_INT8: return ((const int8_t *)data)[index];
    case ARGAND_INT16: return ((const int16_t *)data)[index];
    case ARGAND_INT32: return ((const int32_t *)data)[index];
    case ARGAND_INT64: return (double)((const int64_t *)data)[index];
    case ARGAND_FLOAT16: case ARGAND_BFLOAT16: break;
    }
    int bits = ((const uint16_t *)data)[index], width = dtype == ARGAND_FLOAT16 ? 10 : 7;
    int top = 0x7FFF >> width, exponent = (bits >> width) & top, fraction = bits & ((1 << width) - 1);
    double size = exponent ? ldexp(fraction + (1 << width), exponent - 1) : fraction;
    size = exponent < top ? ldexp(size, 1 - top / 2 - width) : fraction ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

// The largest difference, as a share of the largest recorded value. It is infinite for another shape.
static inline double recording_difference(const argand_port *port, argand_tensor actual, argand_tensor recorded) {
    if (memcmp(actual.shape, recorded.shape, (size_t)port->rank * sizeof actual.shape[0])) return INFINITY;
    bool is_complex = port->dtype == ARGAND_COMPLEX64 || port->dtype == ARGAND_COMPLEX128;
    double gap = 0, largest = 0;
    for (size_t index = 0; index < argand_element_count(port, &recorded) << is_complex; index++) {
        double ours = recording_number(port->dtype, actual.data, index);
        double theirs = recording_number(port->dtype, recorded.data, index);
        if (isfinite(ours) && isfinite(theirs)) {
            gap = fmax(gap, fabs(ours - theirs));
            largest = fmax(largest, fabs(theirs));
        } else if (ours != theirs && !(isnan(ours) && isnan(theirs))) {
            return INFINITY;
        }
    }
    return largest > 0 ? gap / largest : gap;
}

// Prints how an output of the present call compares, and gives whether it is close enough.
static inline bool recording_agrees(
    const recording *from, const argand_port *port, argand_tensor actual, argand_tensor recorded, double tolerance) {
    printf("%-4s ", from->is_step ? "step" : "run");
    for (const char *letter = port->name; *letter; letter++) putchar(*letter < ' ' || *letter > '~' ? '?' : *letter);
    printf(" [");
    for (int axis = 0; axis < port->rank; axis++) printf("%s%lld", axis ? ", " : "", (long long)actual.shape[axis]);
    if (from->is_random) {
        puts("] is not compared, since the model is random");
        return true;
    }
    double difference = recording_difference(port, actual, recorded);
    printf("] differs by %.1e%s\n", difference, difference <= tolerance ? "" : ", which is too much");
    return difference <= tolerance;
}

#endif
