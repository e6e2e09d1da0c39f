// Kernels that treat each element, or each row, on its own.

#include "common.cuh"
#include "rows.cuh"

KERNEL fill(real* y, real value, int64 size) {
    transform(y, size, Finish{}, [&](int64) { return value; });
}

// Also an activation, forward or backward.
KERNEL copy(real* y, const real* x, Finish finish, int64 size) {
    transform(y, size, finish, [&](int64 i) { return x[i]; });
}

KERNEL add_scaled(real* y, const real* a, const real* b, real beta, Finish finish, int64 size) {
    transform(y, size, finish, [&](int64 i) { return a[i] + beta * b[i]; });
}

KERNEL hadamard(real* y, const real* a, const real* b, int64 size) {
    transform(y, size, Finish{}, [&](int64 i) { return a[i] * b[i]; });
}

KERNEL softmax(real* y, const real* x, Rows shape) {
    each_row(shape, [&](Row row) {
        real top = row.maximum(x), total = row.sum([&](int64 i) { return exp(x[i] - top); });
        row.each([&](int64 i) { y[i] = exp(x[i] - top) / total; });
    });
}

KERNEL softmax_backward(real* dx, const real* dy, const real* y, Rows shape) {
    each_row(shape, [&](Row row) {
        real mean = row.sum([&](int64 i) { return dy[i] * y[i]; });
        row.each([&](int64 i) { dx[i] = y[i] * (dy[i] - mean); });
    });
}

KERNEL sequence_mask(real* mask, const real* x, real value, Rows shape) {
    each_row(shape, [&](Row row) {
        real differing = row.sum([&](int64 i) { return real(x[i] != value); });
        if (row.first < row.end && threadIdx.x % row.team == 0) mask[row.index] = differing > 0;
    });
}

// MIX_32, MIX_64 and GOLDEN are spelt out from the interface's definition of the random bits.
DEVICE unsigned mix(unsigned x) { MIX_32 return x; }
DEVICE uint64 mix(uint64 x) { MIX_64 return x; }

KERNEL dropout(real* y, const real* x, const int64* counter, int64 key, int64 offset, int64 threshold,
               real scale, Finish finish, int64 size) {
    uint64 stream = mix(mix(uint64(key)) + uint64(*counter) * GOLDEN);
    transform(y, size, finish, [&](int64 i) {
        unsigned draw = mix(mix(unsigned(stream + offset + i)) ^ unsigned(stream >> 32));
        real value = x[i] * scale;
        return draw >= threshold ? value : 0;
    });
}
