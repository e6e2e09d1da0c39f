// The one matrix product behind dense layers, the three passes of a convolution and recurrent weight gradients.
//
// A block makes a ROWS x COLUMNS tile of y, DEPTH terms at a time, and fetches the next terms while it
// multiplies the last. A thread holds THREAD_ROWS x THREAD_COLUMNS sums in registers. SLICES sets of threads
// share out the terms, which keeps a small tile's block busy. The grid's second axis splits long sums.
// A_ALONG and B_ALONG say whether the sum runs along an operand's rows, as they lie in memory, or across them.

#include "common.cuh"

// A matrix that need not exist. Row (sample, output) and column (tap, channel) make the element
//   PLAIN    values[row * pitch + column]
//   TAPS     values[row * pitch + tap * tap_step + channel]
//   PATCHES  values[(sample * inputs + table[output, tap]) * pitch + channel], or 0 in the padding
// and each group starts group_step later.
struct Matrix {
    const real* values;
    const int* table;  // none: every entry is 0
    int64 rows;
    int64 pitch;
    int64 tap_step;
    int64 group_step;
    Divisor outputs;
    ShortDivisor channels;
    int columns;
    int taps;
    int inputs;
    int aligned;  // four columns at a time are neighbours in memory, on a 16-byte boundary
};

enum Form { PLAIN, TAPS, PATCHES };

struct __align__(16) Quad {
    real at[4];
};

DEVICE Quad& quad(const real* address) { return *static_cast<Quad*>(__builtin_assume_aligned(address, 16)); }

// An element's offset, or -1 for a zero.
template <Form FORM> DEVICE int64 locate(const Matrix& matrix, int64 row, int column) {
    bool inside = (row < matrix.rows) & (column < matrix.columns);
    if (FORM == PLAIN) return inside ? row * matrix.pitch + column : -1;
    int tap = column / matrix.channels, channel = column - tap * matrix.channels.value;
    if (FORM == TAPS) return inside ? row * matrix.pitch + tap * matrix.tap_step + channel : -1;
    int64 sample = row / matrix.outputs;
    unsigned entry = unsigned(row - sample * matrix.outputs.value) * matrix.taps + tap;
    int position = inside ? 0 : -1;
    if (inside & (matrix.table != nullptr)) position = __ldg(matrix.table + entry);
    return position >= 0 ? (sample * matrix.inputs + position) * matrix.pitch + channel : -1;
}

// One thread's share of an operand's EXTENT x DEPTH terms, on their way to shared memory as [DEPTH][PITCH].
template <int EXTENT, bool ALONG> struct Share {
    static constexpr int PITCH = EXTENT + 4, ALL = EXTENT * DEPTH / 4, QUADS = (ALL + THREADS - 1) / THREADS;
    Quad quads[QUADS];

    static DEVICE bool idle() { return ALL < THREADS && threadIdx.x >= ALL; }

    // Along rows, a pair of threads reads a 32-byte sector and a warp's stores meet in no bank.
    static DEVICE int across(int q) {
        unsigned index = threadIdx.x + q * THREADS;
        return ALONG ? index / 2 % EXTENT : index % (EXTENT / 4) * 4;
    }
    static DEVICE int term(int q) {
        unsigned index = threadIdx.x + q * THREADS;
        return ALONG ? index / (2 * EXTENT) * 8 + index % 2 * 4 : index / (EXTENT / 4);
    }

    template <Form FORM> DEVICE void fetch(const Matrix& matrix, int group, int64 first, int64 first_term) {
        if (idle()) return;
        const real* values = matrix.values + group * matrix.group_step;
        auto offset = [&](int q, int j) {
            int64 outer = first + across(q), inner = first_term + term(q);
            return locate<FORM>(matrix, ALONG ? outer : inner, int(ALONG ? inner : outer) + j);
        };
        if (matrix.aligned) {
            int64 offsets[QUADS];
#pragma unroll
            for (int q = 0; q < QUADS; q++) offsets[q] = offset(q, 0);
#pragma unroll
            for (int q = 0; q < QUADS; q++) {
                quads[q] = Quad{};
                if (offsets[q] >= 0) quads[q] = quad(values + offsets[q]);
            }
        } else {
#pragma unroll
            for (int q = 0; q < QUADS; q++) {
                int64 offsets[4];
#pragma unroll
                for (int j = 0; j < 4; j++) offsets[j] = offset(q, j);
#pragma unroll
                for (int j = 0; j < 4; j++) quads[q].at[j] = offsets[j] >= 0 ? values[offsets[j]] : 0;
            }
        }
    }

    DEVICE void scale(const Share& by) {
#pragma unroll
        for (int i = 0; i < 4 * QUADS; i++) quads[i / 4].at[i % 4] *= by.quads[i / 4].at[i % 4];
    }

    DEVICE void deposit(real* tile) const {
        if (idle()) return;
#pragma unroll
        for (int q = 0; q < QUADS; q++) {
            real* place = tile + term(q) * PITCH + across(q);
            if (ALONG) {
#pragma unroll
                for (int j = 0; j < 4; j++) place[j * PITCH] = quads[q].at[j];
            } else {
                quad(place) = quads[q];
            }
        }
    }
};

typedef Share<ROWS, A_ALONG> ShareA;
typedef Share<COLUMNS, B_ALONG> ShareB;

// A thread's rows and columns come in fours, spread over the tile so that neighbours read neighbouring quads.
constexpr int DOWN = ROWS / THREAD_ROWS, ACROSS = COLUMNS / THREAD_COLUMNS;
constexpr int BUFFER = DEPTH * (ShareA::PITCH + ShareB::PITCH);
static_assert(THREADS == DOWN * ACROSS * SLICES && THREADS % COLUMNS == 0 && THREADS >= ROWS, "bad tile");

DEVICE void multiply(real (&sums)[THREAD_ROWS][THREAD_COLUMNS], const real* a, const real* b) {
#pragma unroll
    for (int k = 0; k < DEPTH; k += SLICES) {
        Quad left[THREAD_ROWS / 4], right[THREAD_COLUMNS / 4];
#pragma unroll
        for (int i = 0; i < THREAD_ROWS / 4; i++) left[i] = quad(a + k * ShareA::PITCH + i * 4 * DOWN);
#pragma unroll
        for (int j = 0; j < THREAD_COLUMNS / 4; j++) right[j] = quad(b + k * ShareB::PITCH + j * 4 * ACROSS);
#pragma unroll
        for (int i = 0; i < THREAD_ROWS; i++) {
#pragma unroll
            for (int j = 0; j < THREAD_COLUMNS; j++) sums[i][j] += left[i / 4].at[i % 4] * right[j / 4].at[j % 4];
        }
    }
}

// y is m x (groups * n). Split s sums the terms from s * span, and writes split_step later than the one before.
// `a_sums` takes the sum of a's terms for each row of y. A RECURRENT product multiplies a by `factors`, if any.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
product(real* y, real* a_sums, Matrix a, Matrix b, Matrix factors, const real* bias, Finish finish, int64 m,
        int n, int groups, int64 terms, int64 span, int64 split_step) {
    unsigned tiles_across = greater((n + COLUMNS - 1) / COLUMNS, 1), tile_row = blockIdx.x / tiles_across;
    int first_column = (blockIdx.x - tile_row * tiles_across) * COLUMNS, group = tile_row % groups;
    int64 first_row = int64(tile_row / groups) * ROWS;
    int slice = threadIdx.x / (DOWN * ACROSS), down = threadIdx.x / ACROSS % DOWN, across = threadIdx.x % ACROSS;
    bool sums_a = !A_ALONG && a_sums && first_column == 0 && threadIdx.x < ROWS;

    real* tiles = shared<real>();
    real sums[THREAD_ROWS][THREAD_COLUMNS] = {};
    double a_sum = 0;
    ShareA next_a = {};
    ShareB next_b = {};
    int64 begin = blockIdx.y * span;
    int rounds = (lesser(span, terms - begin) + DEPTH - 1) / DEPTH;
#pragma unroll 1
    for (int round = 0; round <= rounds; round++) {
        if (round < rounds) {
            int64 term = begin + int64(round) * DEPTH;
            next_a.fetch<RECURRENT ? PLAIN : PATCHES>(a, group, first_row, term);
            next_b.fetch<RECURRENT ? PATCHES : B_ALONG ? TAPS : PLAIN>(b, group, first_column, term);
            if (RECURRENT && factors.values) {
                ShareA by = {};
                by.fetch<PLAIN>(factors, group, first_row, term);
                next_a.scale(by);
            }
        }
        if (round > 0) {
            const real *tile_a = tiles + (round - 1) % 2 * BUFFER, *tile_b = tile_a + DEPTH * ShareA::PITCH;
            multiply(sums, tile_a + slice * ShareA::PITCH + 4 * down, tile_b + slice * ShareB::PITCH + 4 * across);
            if (sums_a) {
                real part = 0;
#pragma unroll 16
                for (int k = 0; k < DEPTH; k++) part += tile_a[k * ShareA::PITCH + threadIdx.x];
                a_sum += part;
            }
        }
        if (round < rounds) {
            next_a.deposit(tiles + round % 2 * BUFFER);
            next_b.deposit(tiles + round % 2 * BUFFER + DEPTH * ShareA::PITCH);
        }
        __syncthreads();
    }
    if (sums_a && first_row + threadIdx.x < m) a_sums[blockIdx.y * split_step + first_row + threadIdx.x] = a_sum;

    // The sums go through shared memory, [SLICES][ROWS][COLUMNS], to join the slices and to store whole rows.
#pragma unroll
    for (int i = 0; i < THREAD_ROWS; i++) {
        real* row = tiles + (slice * ROWS + (i / 4 * DOWN + down) * 4 + i % 4) * COLUMNS + 4 * across;
#pragma unroll
        for (int j = 0; j < THREAD_COLUMNS; j += 4)
            quad(row + j * ACROSS) = Quad{{sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]}};
    }
    __syncthreads();

    constexpr int ROW_STEP = THREADS / COLUMNS, AT_ONCE = ROWS / ROW_STEP < 8 ? ROWS / ROW_STEP : 8;
    int column = threadIdx.x % COLUMNS;
    if (first_column + column >= n) return;
    int64 y_column = int64(group) * n + first_column + column, pitch = int64(groups) * n;
    real offset = bias ? bias[y_column] : 0;
#pragma unroll 1
    for (int first = threadIdx.x / COLUMNS; first < ROWS && first_row + first < m; first += AT_ONCE * ROW_STEP) {
        int64 places[AT_ONCE];
        real values[AT_ONCE];
#pragma unroll
        for (int j = 0; j < AT_ONCE; j++) {
            int row = first + j * ROW_STEP;
            places[j] = first_row + row < m ? (first_row + row) * pitch + y_column : -1;
            values[j] = tiles[row * COLUMNS + column];
#pragma unroll
            for (int s = 1; s < SLICES; s++) values[j] += tiles[(s * ROWS + row) * COLUMNS + column];
            values[j] += offset;
        }
        store(y + blockIdx.y * split_step, places, values, finish);
    }
}
