/* The interface of a graphrt device plugin: a shared library that exports graphrt_plugin().
 *
 * graphrt checks shapes, allocates outputs, and runs on the CPU whatever a plugin has no kernel
 * for. Any thread may call any function. Calls on one device must take effect in the order they
 * are made, but only copy_to_host need wait for earlier ones.
 */
#ifndef GRAPHRT_DEVICE_H
#define GRAPHRT_DEVICE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes whenever anything below does. */
#define GRAPHRT_DEVICE_ABI_VERSION 1

/* What a function returns. Any other status code of TensorFlow's raises the error of that code. */
enum {
    GRAPHRT_DECLINE = -1, /* from a kernel: have the CPU run the node this time */
    GRAPHRT_OK = 0,
    GRAPHRT_INVALID_ARGUMENT = 3,
    GRAPHRT_RESOURCE_EXHAUSTED = 8,
    GRAPHRT_INTERNAL = 13
};

/* TensorFlow's numbers. */
enum {
    GRAPHRT_FLOAT32 = 1, GRAPHRT_FLOAT64 = 2, GRAPHRT_INT32 = 3, GRAPHRT_UINT8 = 4,
    GRAPHRT_INT16 = 5, GRAPHRT_INT8 = 6, GRAPHRT_COMPLEX64 = 8, GRAPHRT_INT64 = 9,
    GRAPHRT_BOOL = 10, GRAPHRT_BFLOAT16 = 14, GRAPHRT_UINT16 = 17, GRAPHRT_COMPLEX128 = 18,
    GRAPHRT_FLOAT16 = 19, GRAPHRT_UINT32 = 22, GRAPHRT_UINT64 = 23
};

/* Dense and row-major. `data` is what allocate() gave, or NULL if `size` is 0. */
typedef struct {
    void* data;
    const int64_t* dims;
    int64_t size; /* the number of elements */
    int32_t rank;
    int32_t dtype;
} GraphrtTensor;

/* Ints, bools and dtypes are in `ints`, floats in `floats`, and a string is `text`. */
typedef struct {
    const char* name;
    const int64_t* ints;
    const double* floats;
    const char* text;
    int64_t count; /* of ints, of floats, or of the text's bytes */
} GraphrtAttr;

/* One run of one node. All of it is valid only until the kernel returns. */
typedef struct {
    const GraphrtTensor* inputs; /* never to be written */
    const GraphrtTensor* outputs;
    const GraphrtAttr* attrs;
    int32_t input_count, output_count, attr_count;
    int32_t device;
} GraphrtCall;

typedef struct {
    const char* op;       /* its type, such as "MatMul" */
    int32_t dtype;        /* that of the node's attribute T, or else of its first output */
    uint64_t host_inputs; /* a bit for each input whose data is to be in host memory */
    int32_t (*run)(const GraphrtCall* call);
} GraphrtKernel;

typedef struct {
    uint32_t abi_version;    /* GRAPHRT_DEVICE_ABI_VERSION; first in every version */
    int32_t device_count;
    const char* device_type; /* capitals, digits and _; the devices are /device:TYPE:0 ... */

    /* `bytes` is never 0. A block may be freed while work that uses it is still queued. */
    int32_t (*allocate)(int32_t device, size_t bytes, void** block);
    void (*deallocate)(int32_t device, void* block);
    /* Both are done with the host's memory when they return. */
    int32_t (*copy_to_device)(int32_t device, void* block, const void* host, size_t bytes);
    int32_t (*copy_to_host)(int32_t device, void* host, const void* block, size_t bytes);

    const GraphrtKernel* kernels;
    size_t kernel_count;

    /* Why this thread's last call failed. It may be NULL, or give NULL. */
    const char* (*last_error)(void);
} GraphrtPlugin;

/* Gives a description that lasts as long as the process, or NULL if the plugin cannot start. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const GraphrtPlugin* graphrt_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
