// The companions of the matrix product.

#include "common.cuh"
#include "columns.cuh"

// Each row of `splits` is one split's part of y, and after that of a_sums.
KERNEL join_splits(real* y, real* a_sums, const real* splits, const real* bias, Finish finish, int64 size,
                   Divisor pitch, Columns shape) {
    Seat seat(shape);
    int64 i = seat.column;
    sum_rows(shape, seat, [&](int64 row) { return Pair{splits[row * shape.columns + i], 0}; }, [&](Pair sum) {
        if (i >= size) a_sums[i - size] = sum.first;
        else store(y, i, sum.first + (bias ? bias[i - i / pitch * pitch.value] : 0), finish);
    });
}

KERNEL sum_columns(real* sums, const real* x, Columns shape) {
    Seat seat(shape);
    sum_rows(shape, seat, [&](int64 row) { return Pair{x[row * shape.columns + seat.column], 0}; },
             [&](Pair sum) { sums[seat.column] = sum.first; });
}

KERNEL add_row_wise(real* y, const real* bias, Columns shape) {
    Seat seat(shape);
    real offset = bias[seat.column];
    transform_rows(y, shape, seat, Finish{}, [&](int64 i) { return y[i] + offset; });
}
