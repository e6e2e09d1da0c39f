// What every module shares. The launch code defines `real`, THREADS and the activations' codes, and it reads
// the kernels' parameters and the structs from this text: declare one parameter or field at a time.

typedef long long int64;
typedef unsigned long long uint64;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define DEVICE __device__ __forceinline__

extern __shared__ __align__(16) unsigned char shared_memory[];

template <class T> DEVICE T* shared() { return reinterpret_cast<T*>(shared_memory); }
template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return b > a ? b : a; }

// The comparisons let a NaN through.
DEVICE real at_least(real x, real low) { return x < low ? low : x; }
DEVICE real within(real x, real limit) { return x > limit ? limit : at_least(x, -limit); }
DEVICE real sign(real x) { return real((x > 0) - (x < 0)); }
DEVICE real sigmoid(real x) { return 1 / (1 + exp(-x)); }

// Division by multiplication, exact for every dividend that is not negative.
struct Divisor {
    int64 value;
    int64 magic;
    int shift;
};

DEVICE int64 operator/(int64 n, const Divisor& d) { return __umul64hi(uint64(n) << 1, d.magic) >> d.shift; }

struct ShortDivisor {
    int value;
    int magic;
    int shift;
};

DEVICE int operator/(int n, const ShortDivisor& d) { return __umulhi(unsigned(n) << 1, d.magic) >> d.shift; }

// What becomes of a value as it is stored: the activation or, given `kept`, the product with its slope.
struct Finish {
    const real* kept;
    real alpha;
    int activation;
};

// exp(-scale x^2) for a power of two, and the normal distribution function. Their tails magnify the rounding of
// the inner product, so it is recovered and corrected for.
DEVICE real bell(real x, real scale) {
    real square = x * x, height = exp(-scale * square);
    return height - height * (scale * fma(x, x, -square));
}

DEVICE real normal_below(real x) {
    constexpr real ROOT_HALF = 0.70710678118654757, REST = (0.70710678118654757 - ROOT_HALF) - 4.833646656726457e-17;
    real z = x * ROOT_HALF, lost = fma(x, ROOT_HALF, -z) + x * REST;
    return real(0.5) * erfc(-z) + lost * exp(-z * z) * real(0.56418958354775629);
}

// Out of line, so that each kernel holds one copy. Far arguments are clamped where the formula would
// multiply an infinity by zero.
static __device__ __noinline__ real curve(int activation, real alpha, real x) {
    switch (activation) {
        case SIGMOID: return sigmoid(x);
        case TANH: return tanh(x);
        case SYMMETRIC_RELU: return fabs(x);
        case SOFTSIGN: x = within(x, real(1e30)); return x / (1 + fabs(x));
        case GAUSS: return bell(within(x, real(1e4)), 1);
        case LEAKY_RELU: return x > 0 ? x : alpha == 0 ? at_least(x, 0) : alpha * x;
        case ELU: return x > 0 ? x : alpha * expm1(x);
        case GELU: return at_least(x, real(-1e4)) * normal_below(within(x, real(1e4)));
        default: return at_least(x, real(-1e4)) * sigmoid(x);
    }
}

static __device__ __noinline__ real slope(int activation, real alpha, real kept) {
    real x = within(kept, real(1e4));
    switch (activation) {
        case SIGMOID: return kept * (1 - kept);
        case TANH: return (1 - kept) * (1 + kept);
        case SYMMETRIC_RELU: return sign(kept);
        case SOFTSIGN: return 1 / ((1 + fabs(kept)) * (1 + fabs(kept)));
        case GAUSS: return -2 * x * bell(x, 1);
        case LEAKY_RELU: return kept > 0 ? 1 : alpha;
        case ELU: return kept > 0 ? 1 : alpha * exp(kept);
        case GELU: return normal_below(x) + x * bell(x, 0.5) * real(0.39894228040143268);
        default: return sigmoid(x) * (1 + x * sigmoid(-x));
    }
}

// y[places[j]] = the finished values[j], unless the place is negative. All loads go before the first store,
// so that they are in flight together.
template <int N> DEVICE void store(real* y, const int64 (&places)[N], real (&values)[N], const Finish& finish) {
    if (finish.kept) {
        real kept[N];
#pragma unroll
        for (int j = 0; j < N; j++) kept[j] = places[j] >= 0 ? finish.kept[places[j]] : 0;
#pragma unroll
        for (int j = 0; j < N; j++) {
            if (finish.activation == RELU) values[j] = kept[j] > 0 ? values[j] : 0;
            else values[j] *= slope(finish.activation, finish.alpha, kept[j]);
        }
    } else if (finish.activation == RELU) {
#pragma unroll
        for (int j = 0; j < N; j++) values[j] = at_least(values[j], 0);
    } else if (finish.activation != IDENTITY) {
#pragma unroll
        for (int j = 0; j < N; j++) values[j] = curve(finish.activation, finish.alpha, values[j]);
    }
#pragma unroll
    for (int j = 0; j < N; j++)
        if (places[j] >= 0) y[places[j]] = values[j];
}

DEVICE void store(real* y, int64 place, real value, const Finish& finish) {
    int64 places[1] = {place};
    real values[1] = {value};
    store(y, places, values, finish);
}

// work(i) for each i below size, on a grid of any length.
template <class Work> DEVICE void each(int64 size, Work work) {
#pragma unroll 1
    for (int64 i = int64(blockIdx.x) * THREADS + threadIdx.x; i < size; i += int64(gridDim.x) * THREADS) work(i);
}

// y[i] = the finished value(i), for cheap values: a thread takes BURST of them to keep the memory busy.
// Past the end it repeats the last one, which spares a branch around each load.
template <class Value> DEVICE void transform(real* y, int64 size, const Finish& finish, Value value) {
    int64 places[BURST];
    real values[BURST];
#pragma unroll
    for (int j = 0; j < BURST; j++) {
        int64 i = (int64(blockIdx.x) * BURST + j) * THREADS + threadIdx.x;
        places[j] = i < size ? i : -1;
        values[j] = value(lesser(i, size - 1));
    }
    store(y, places, values, finish);
}

// A team is a power of two of neighbouring threads in a warp. The whole warp must make these calls.
template <class T> DEVICE T team_sum(T x, int team) {
    for (int gap = team / 2; gap; gap /= 2) x += __shfl_xor_sync(0xffffffffu, x, gap);
    return x;
}

template <class T> DEVICE T team_maximum(T x, int team) {
    for (int gap = team / 2; gap; gap /= 2) x = greater(x, __shfl_xor_sync(0xffffffffu, x, gap));
    return x;
}
