// Passes over a matrix in which each thread keeps to one column. A block takes `width` neighbouring columns,
// and the grid's second axis deals out the rows.

struct Columns {
    int64 rows;
    int64 columns;
    double* partials;       // where a first pass leaves its sums, if there is a second
    const double* earlier;  // what a second pass adds up in place of the terms
    int width;
};

struct Pair {
    double first;
    double second;
};

struct Seat {
    int lane, lanes;
    int64 column, first_row, row_step;
    bool active;

    DEVICE explicit Seat(const Columns& shape) {
        lane = threadIdx.x / shape.width;
        lanes = THREADS / shape.width;
        column = int64(blockIdx.x) * shape.width + (threadIdx.x - lane * shape.width);
        first_row = int64(blockIdx.y) * lanes + lane;
        row_step = int64(gridDim.y) * lanes;
        active = lane < lanes && column < shape.columns;
        column = lesser(column, shape.columns - 1);
    }
};

// Calls done(the sum of term(row) over the rows) once for each column. Shared memory: a Pair for each thread.
template <class Term, class Done>
DEVICE void sum_rows(const Columns& shape, const Seat& seat, Term term, Done done) {
    Pair sum = {0, 0};
    auto add = [&](Pair more) { sum.first += more.first, sum.second += more.second; };
    if (seat.active && shape.earlier) {
        const Pair* earlier = reinterpret_cast<const Pair*>(shape.earlier) + seat.column;
#pragma unroll 4
        for (int64 row = seat.first_row; row < shape.rows; row += seat.row_step) add(earlier[row * shape.columns]);
    } else if (seat.active) {
        int64 row = seat.first_row;
#pragma unroll 1
        for (; row + (BURST - 1) * seat.row_step < shape.rows; row += BURST * seat.row_step) {
#pragma unroll
            for (int j = 0; j < BURST; j++) add(term(row + j * seat.row_step));
        }
#pragma unroll 1
        for (; row < shape.rows; row += seat.row_step) add(term(row));
    }
    Pair* sums = shared<Pair>();
#pragma unroll 1
    for (int left = seat.lanes; left > 1; left = (left + 1) / 2) {
        int half = (left + 1) / 2;
        if (seat.lane >= half && seat.lane < left) sums[threadIdx.x] = sum;
        __syncthreads();
        if (seat.lane + half < left) add(sums[threadIdx.x + half * shape.width]);
    }
    if (!seat.active || seat.lane) return;
    if (shape.partials) reinterpret_cast<Pair*>(shape.partials)[blockIdx.y * shape.columns + seat.column] = sum;
    else done(sum);
}

// y[i] = the finished value(i) for each element i of this thread's column.
template <class Value>
DEVICE void transform_rows(real* y, const Columns& shape, const Seat& seat, const Finish& finish, Value value) {
    if (!seat.active) return;
#pragma unroll 1
    for (int64 first = seat.first_row; first < shape.rows; first += BURST * seat.row_step) {
        int64 places[BURST];
        real values[BURST];
#pragma unroll
        for (int j = 0; j < BURST; j++) {
            int64 row = first + j * seat.row_step;
            int64 i = (row < shape.rows ? row : first) * shape.columns + seat.column;
            places[j] = row < shape.rows ? i : -1;
            values[j] = value(i);
        }
        store(y, places, values, finish);
    }
}
