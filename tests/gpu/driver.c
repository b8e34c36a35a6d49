// A stand-in for the CUDA driver. NVIDIA's header gives its functions their real names and signatures, and it keeps
// the rules that the header states for them.

#include <cuda.h>
#include <string.h>

static int initialised, context, stack, allowed = 48 << 10;
static char image[1 << 20], function[64];

long long launched[8], parameters[6];

CUresult cuInit(unsigned int flags) {
    initialised = 1;
    return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_INVALID_DEVICE ? "invalid device ordinal" : "another error";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    *device = 70 + ordinal;
    return !initialised ? CUDA_ERROR_NOT_INITIALIZED : ordinal > 1 ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *found, CUdevice device) {
    *found = (CUcontext)&context;
    return device == 71 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuCtxPushCurrent(CUcontext pushed) {
    stack++;
    return pushed == (CUcontext)&context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxPopCurrent(CUcontext *popped) {
    *popped = (CUcontext)&context;
    return stack-- ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuModuleLoadData(CUmodule *module, const void *text) {
    strncpy(image, text, sizeof image - 1);
    *module = (CUmodule)image;
    return stack != 1 ? CUDA_ERROR_INVALID_CONTEXT : strstr(image, ".target sm_") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleGetFunction(CUfunction *found, CUmodule module, const char *name) {
    strcat(strcat(strcpy(function, ".visible .entry "), name), "(");
    *found = (CUfunction)function;
    return module == (CUmodule)image && strstr(image, function) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
    if (kernel != (CUfunction)function || attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return CUDA_ERROR_INVALID_VALUE;
    allowed = value;
    return value <= 64 << 10 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned int grid_x, unsigned int grid_y, unsigned int grid_z,
                        unsigned int block_x, unsigned int block_y, unsigned int block_z, unsigned int shared,
                        CUstream stream, void **given, void **extra) {
    if (stack != 1) return CUDA_ERROR_INVALID_CONTEXT;
    if (kernel != (CUfunction)function || extra || shared > (unsigned int)allowed) return CUDA_ERROR_INVALID_VALUE;
    long long shape[] = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, (long long)stream};
    memcpy(launched, shape, sizeof shape);
    // As the driver does, it learns from the image how many parameters there are, and their sizes.
    const char *at = strstr(image, function), *end = strchr(at, ')');
    for (int count = 0; (at = strstr(at + 1, ".param ")) && at < end; count++) {
        if (count == 6 || strncmp(at + 9, "64", 2)) return CUDA_ERROR_INVALID_VALUE;
        parameters[count] = *(long long *)given[count];
    }
    return CUDA_SUCCESS;
}
