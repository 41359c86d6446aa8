/* Two devices of the type SAMPLE, whose memory is the heap. See docs/devices.md. */

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "graphrt_device.h"

#define LARGEST_BLOCK (64 << 20)

static _Thread_local const char* error;
static atomic_long blocks;

/* Not part of the interface: it lets a caller see that every block is freed. */
long sample_blocks_in_use(void) { return blocks; }

static const char* last_error(void) { return error; }

static int32_t allocate(int32_t device, size_t bytes, void** block) {
    *block = bytes <= LARGEST_BLOCK ? malloc(bytes) : NULL;
    if (*block == NULL) {
        error = "the memory is full";
        return GRAPHRT_RESOURCE_EXHAUSTED;
    }
    ++blocks;
    return GRAPHRT_OK;
}

static void deallocate(int32_t device, void* block) {
    free(block);
    --blocks;
}

static int32_t copy(int32_t device, void* target, const void* source, size_t bytes) {
    memcpy(target, source, bytes);
    return GRAPHRT_OK;
}

static const GraphrtAttr* attr(const GraphrtCall* call, const char* name) {
    const GraphrtAttr* found = call->attrs;
    while (strcmp(found->name, name) != 0) ++found; /* defaults are filled in */
    return found;
}

static int32_t add(const GraphrtCall* call) {
    const GraphrtTensor *x = &call->inputs[0], *y = &call->inputs[1], *z = &call->outputs[0];
    if (x->size != z->size || y->size != z->size) return GRAPHRT_DECLINE; /* it broadcasts */
    const float *a = x->data, *b = y->data;
    float* out = z->data;
    for (int64_t i = 0; i < z->size; ++i) out[i] = a[i] + b[i];
    return GRAPHRT_OK;
}

static int32_t leaky_relu(const GraphrtCall* call) {
    const float alpha = (float)attr(call, "alpha")->floats[0];
    const float* x = call->inputs[0].data;
    float* out = call->outputs[0].data;
    for (int64_t i = 0; i < call->outputs[0].size; ++i) out[i] = x[i] > 0 ? x[i] : x[i] * alpha;
    return GRAPHRT_OK;
}

static int32_t matmul(const GraphrtCall* call) {
    const int flip_a = attr(call, "transpose_a")->ints[0] != 0;
    const int flip_b = attr(call, "transpose_b")->ints[0] != 0;
    const int64_t rows = call->outputs[0].dims[0], columns = call->outputs[0].dims[1];
    const int64_t depth = call->inputs[0].dims[flip_a ? 0 : 1];
    const float *a = call->inputs[0].data, *b = call->inputs[1].data;
    float* out = call->outputs[0].data;
    for (int64_t i = 0; i < rows; ++i) {
        for (int64_t j = 0; j < columns; ++j) {
            float sum = 0;
            for (int64_t k = 0; k < depth; ++k) {
                sum += a[flip_a ? k * rows + i : i * depth + k] *
                       b[flip_b ? j * depth + k : k * columns + j];
            }
            out[i * columns + j] = sum;
        }
    }
    return GRAPHRT_OK;
}

/* Its second input is on the host, where graphrt has read it to size the output. */
static int32_t reshape(const GraphrtCall* call) {
    const GraphrtTensor* out = &call->outputs[0];
    if (out->size > 0) memcpy(out->data, call->inputs[0].data, (size_t)out->size * sizeof(float));
    return GRAPHRT_OK;
}

static const GraphrtKernel kernels[] = {
    {"AddV2", GRAPHRT_FLOAT32, 0, add},
    {"LeakyRelu", GRAPHRT_FLOAT32, 0, leaky_relu},
    {"MatMul", GRAPHRT_FLOAT32, 0, matmul},
    {"Reshape", GRAPHRT_FLOAT32, 1 << 1, reshape},
};

const GraphrtPlugin* graphrt_plugin(void) {
    static const GraphrtPlugin plugin = {
        .abi_version = GRAPHRT_DEVICE_ABI_VERSION,
        .device_count = 2,
        .device_type = "SAMPLE",
        .allocate = allocate,
        .deallocate = deallocate,
        .copy_to_device = copy,
        .copy_to_host = copy,
        .kernels = kernels,
        .kernel_count = sizeof kernels / sizeof *kernels,
        .last_error = last_error,
    };
    return &plugin;
}
