// CUDA's execution model on one host thread: each thread of a block is a fibre that runs until it reaches a
// barrier, a shuffle or its end. Threads and blocks run in either order, so a missing barrier shows.

#undef _FORTIFY_SOURCE  // whose longjmp refuses to change stacks
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <utility>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() shim::wait_at(shim::BARRIER, __LINE__)
#define __builtin_assume_aligned(address, bytes) shim::aligned(address, bytes)

// Without <cmath>, which would take longer to compile than most modules do.
#define MATH(name) \
    inline float name(float x) { return __builtin_##name##f(x); } \
    inline double name(double x) { return __builtin_##name(x); }
namespace device_math {
MATH(exp) MATH(expm1) MATH(log) MATH(log1p) MATH(sqrt) MATH(tanh) MATH(erfc) MATH(fabs)
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline double pow(double x, double y) { return __builtin_pow(x, y); }
}  // namespace device_math
using namespace device_math;

struct Index {
    unsigned x, y;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

constexpr int SHARED_LIMIT = 48 << 10, SHARED_GUARD = 1 << 10;
__align__(16) unsigned char shared_memory[SHARED_LIMIT + SHARED_GUARD];

namespace shim {

enum State { DONE, BARRIER, SHUFFLE };

struct Fibre {
    jmp_buf place;
    State state;
    int line;
    char* stack;
};

constexpr int STACK = 64 << 10;
static Fibre fibres[1024];
static jmp_buf scheduler;
static void (*body)(void**);
static void** arguments;
static const char* fault;
static unsigned long long offered[32], exchanged[32];

static __attribute__((noinline)) void wait_at(State state, int line) {
    Fibre& self = fibres[threadIdx.x];
    self.state = state, self.line = line;
    if (!_setjmp(self.place)) _longjmp(scheduler, 1);
}

static void serve() {
    for (;;) body(arguments), wait_at(DONE, 0);
}

static __attribute__((noinline)) void resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    Fibre& fibre = fibres[thread];
    if (fibre.state != DONE || (fibre.line == 0 && fibre.stack)) _longjmp(fibre.place, 1);
    ucontext_t context;
    getcontext(&context);
    if (!fibre.stack) fibre.stack = static_cast<char*>(malloc(STACK));
    context.uc_stack.ss_sp = fibre.stack, context.uc_stack.ss_size = STACK;
    makecontext(&context, serve, 0);
    setcontext(&context);
}

static bool together(unsigned first, unsigned count) {
    for (unsigned i = first; i < first + count; i++)
        if (fibres[i].state != fibres[first].state || fibres[i].line != fibres[first].line) return false;
    return true;
}

static void run_block(bool reverse) {
    auto turn = [=](unsigned i, unsigned count) { return reverse ? count - 1 - i : i; };
    do {
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++) {
            unsigned first = turn(warp, blockDim.x / 32) * 32;
            do {
                for (unsigned lane = 0; lane < 32; lane++) resume(first + turn(lane, 32));
                memcpy(exchanged, offered, sizeof offered);
            } while (fibres[first].state == SHUFFLE && together(first, 32));
        }
        if (!together(0, blockDim.x)) fault = "threads part ways at a barrier or a shuffle";
    } while (!fault && fibres[0].state != DONE);
}

static const char* run_grid(void (*kernel)(void**), void** values, const unsigned* shape, bool reverse) {
    body = kernel, arguments = values, fault = nullptr;
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], 1};
    unsigned long long blocks = 1ull * gridDim.x * gridDim.y, shared = shape[3];
    for (unsigned long long i = 0; i < blocks && !fault; i++) {
        unsigned long long block = reverse ? blocks - 1 - i : i;
        blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x)};
        memset(shared_memory, 0xff, shared + SHARED_GUARD);  // NaNs
        run_block(reverse);
        unsigned char* guard = shared_memory + shared;
        if (*guard != 0xff || memcmp(guard, guard + 1, SHARED_GUARD - 1)) fault = "a write past shared memory";
    }
    if (fault)
        for (Fibre& fibre : fibres) fibre.state = DONE, fibre.line = -1;  // to start afresh
    return fault;
}

inline void* aligned(const void* address, int bytes) {
    if (reinterpret_cast<size_t>(address) % bytes == 0) return const_cast<void*>(address);
    fault = "a misaligned vector access";
    return shared_memory;
}

template <class T> T loaded(void* bytes) {
    T value;
    memcpy(&value, bytes, sizeof value);
    return value;
}

template <class... Parameters, size_t... I>
void invoke(void (*kernel)(Parameters...), void** values, std::index_sequence<I...>) {
    kernel(loaded<Parameters>(values[I])...);
}

template <class... Parameters> void invoke(void (*kernel)(Parameters...), void** values) {
    invoke(kernel, values, std::index_sequence_for<Parameters...>());
}

// NumPy's letter for each parameter's kind, and its size, up to a zero.
template <class T>
constexpr int KIND = std::is_pointer_v<T> ? 'u' : std::is_integral_v<T> ? 'i' : std::is_class_v<T> ? 'V' : 'f';

template <class... Parameters> const int* signature(void (*)(Parameters...)) {
    static const int codes[] = {int(KIND<Parameters> << 16 | sizeof(Parameters))..., 0};
    return codes;
}

}  // namespace shim

template <class T> T __ldg(const T* address) { return *address; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return __uint128_t(a) * b >> 64; }
inline float __int_as_float(int bits) { return shim::loaded<float>(&bits); }

template <class T> T __shfl_xor_sync(unsigned mask, T value, int gap) {
    if (mask != ~0u || gap > 31) shim::fault = "only whole warps shuffle";
    memcpy(&shim::offered[threadIdx.x % 32], &value, sizeof value);
    shim::wait_at(shim::SHUFFLE, gap);
    return shim::loaded<T>(&shim::exchanged[(threadIdx.x ^ gap) % 32]);
}

#define EXPORT(kernel) \
    extern "C" __attribute__((visibility("default"))) const char* launch_##kernel( \
        void** values, const unsigned* shape, bool reverse) { \
        return shim::run_grid([](void** given) { shim::invoke(kernel, given); }, values, shape, reverse); \
    } \
    extern "C" __attribute__((visibility("default"))) const int* signature_##kernel() { \
        return shim::signature(kernel); \
    }
