// The types that all libraries built by Argand share, so that several can serve one program.

#ifndef ARGAND_H
#define ARGAND_H

#include <stddef.h>
#include <stdint.h>

#define ARGAND_INTERFACE_VERSION 1
#define ARGAND_MAX_RANK 8

#if !defined(_WIN32)
#define ARGAND_API __attribute__((visibility("default")))
#elif defined(ARGAND_EXPORTING)
#define ARGAND_API __declspec(dllexport)
#else
#define ARGAND_API
#endif

typedef enum argand_status {
    ARGAND_OK = 0,
    ARGAND_INVALID_ARGUMENT = 1,   // A pointer is missing, or the model takes no such shapes or values.
    ARGAND_UNSUPPORTED_SHAPE = 2,  // The library has no plan for these sizes, though the model may take them.
    ARGAND_UNSUPPORTED_CPU = 3,    // The library needs instructions that this processor lacks.
    ARGAND_OUT_OF_MEMORY = 4,
    ARGAND_OPERATOR_FAILED = 5     // A C++ operator could not be loaded or set up, or it gave an error.
} argand_status;

// By ONNX's numbers. A bool is a byte that holds 0 or 1. A complex number is its real part and then its
// imaginary one, as in `float _Complex` and `std::complex<float>`.
typedef enum argand_dtype {
    ARGAND_FLOAT32 = 1,
    ARGAND_UINT8 = 2,
    ARGAND_INT8 = 3,
    ARGAND_UINT16 = 4,
    ARGAND_INT16 = 5,
    ARGAND_INT32 = 6,
    ARGAND_INT64 = 7,
    ARGAND_BOOL = 9,
    ARGAND_FLOAT16 = 10,
    ARGAND_FLOAT64 = 11,
    ARGAND_UINT32 = 12,
    ARGAND_UINT64 = 13,
    ARGAND_COMPLEX64 = 14,
    ARGAND_COMPLEX128 = 15,
    ARGAND_BFLOAT16 = 16
} argand_dtype;

// Elements in row-major order, with no gaps. Their type, and the rank, are those of the input or output.
// In an input, a size that the model fixes may be left at 0.
typedef struct argand_tensor {
    const void *data;
    int64_t shape[ARGAND_MAX_RANK];
} argand_tensor;

// What an input or an output is.
typedef struct argand_port {
    const char *name;  // As the model has it, in UTF-8.
    argand_dtype dtype;
    size_t element_bytes;
    int rank;
    int64_t shape[ARGAND_MAX_RANK];  // -1 for a size that varies.
} argand_port;

static inline size_t argand_element_count(const argand_port *port, const argand_tensor *tensor) {
    size_t count = 1;
    for (int axis = 0; axis < port->rank; axis++) count *= (size_t)tensor->shape[axis];
    return count;
}

static inline const char *argand_status_text(argand_status status) {
    switch (status) {
    case ARGAND_OK: return "no error";
    case ARGAND_INVALID_ARGUMENT: return "an argument is missing or invalid";
    case ARGAND_UNSUPPORTED_SHAPE: return "the library was not built for these sizes";
    case ARGAND_UNSUPPORTED_CPU: return "the library needs instructions that this processor lacks";
    case ARGAND_OUT_OF_MEMORY: return "there is not enough memory";
    case ARGAND_OPERATOR_FAILED: return "a C++ operator failed";
    }
    return "unknown status";
}

#endif
