// Kernels that move values without changing them.

#include "common.cuh"

// y[i] = x[origin + the sum of i's coordinates times `strides`]. Both lists start at y's last axis.
KERNEL restride(real* y, const real* x, const Divisor* extents, const int64* strides, int rank, int64 origin,
                Finish finish, int64 size) {
    each(size, [&](int64 i) {
        int64 rest = i, source = origin;
#pragma unroll 1
        for (int axis = 0; axis < rank; axis++) {
            int64 outer = rest / extents[axis];
            source += (rest - outer * extents[axis].value) * strides[axis];
            rest = outer;
        }
        store(y, i, x[source], finish);
    });
}

// Transposes a stack of rows x columns matrices, a 32 x 32 tile to a block. Shared memory: 32 x 33 values.
KERNEL transpose(real* y, const real* x, int64 rows, int64 columns, Finish finish) {
    constexpr int STEP = THREADS / 32, SHARE = 32 / STEP;
    unsigned across = (columns + 31) / 32, down = (rows + 31) / 32;
    int64 first_column = blockIdx.x % across * int64(32), first_row = blockIdx.x / across % down * int64(32);
    int64 start = blockIdx.x / across / down * rows * columns;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    real* tile = shared<real>();
    int64 places[SHARE];
    real values[SHARE];
#pragma unroll
    for (int j = 0; j < SHARE; j++) {
        int64 row = first_row + warp + j * STEP, column = first_column + lane;
        values[j] = row < rows && column < columns ? x[start + row * columns + column] : 0;
    }
#pragma unroll
    for (int j = 0; j < SHARE; j++) tile[(warp + j * STEP) * 33 + lane] = values[j];
    __syncthreads();
#pragma unroll
    for (int j = 0; j < SHARE; j++) {
        int64 row = first_row + lane, column = first_column + warp + j * STEP;
        places[j] = row < rows && column < columns ? start + column * rows + row : -1;
        values[j] = tile[lane * 33 + warp + j * STEP];
    }
    store(y, places, values, finish);
}

// Indices are unsigned here, so that a negative one is out of range too.
KERNEL gather(real* y, const real* x, const int64* order, const int64* position, Divisor width, int64 samples,
              int64 ordered, int64 size) {
    uint64 first = *position;
    each(size, [&](int64 i) {
        int64 row = i / width;
        uint64 sample = first + row;
        if (order) sample = sample < uint64(ordered) ? order[sample] : -1;
        y[i] = sample < uint64(samples) ? x[(int64(sample) - row) * width.value + i] : 0;
    });
}

KERNEL advance(int64* counter, int64 by) {
    if (threadIdx.x == 0) *counter = uint64(*counter) + by;
}
