// One launch updates every parameter of a net. Each 1 - x is taken in double, where it keeps its digits.

#include "common.cuh"

DEVICE real blend(real old, real fresh, double keep) { return real(keep) * old + real(1 - keep) * fresh; }

KERNEL sgd(real* w, real* velocity, const real* g, const double* rate, real momentum, int nesterov, int64 size) {
    real pace = *rate;
    each(size, [&](int64 i) {
        real weight = w[i], direction = g[i];
        if (velocity) {
            real moving = velocity[i] = momentum * velocity[i] + direction;
            direction = nesterov ? direction + momentum * moving : moving;
        }
        w[i] = weight - pace * direction;
    });
}

// Shared memory: the two bias corrections, which two warps work out for the block.
KERNEL adam(real* w, real* mean, real* square, const real* g, const double* rate, const int64* step,
            double beta1, double beta2, real epsilon, double decay, int64 size) {
    double* corrections = shared<double>();
    if (threadIdx.x == 0 || threadIdx.x == 32)
        corrections[threadIdx.x / 32] = 1 / (1 - pow(threadIdx.x ? beta2 : beta1, double(*step + 1)));
    double speed = *rate;
    __syncthreads();
    real pace = speed * corrections[0], unbias = corrections[1], shrink = 1 - speed * decay;
    each(size, [&](int64 i) {
        real weight = w[i], gradient = g[i];
        real first = blend(mean[i], gradient, beta1), second = blend(square[i], gradient * gradient, beta2);
        mean[i] = first;
        square[i] = second;
        w[i] = shrink * weight - pace * first / (sqrt(second * unbias) + epsilon);
    });
}

KERNEL adagrad(real* w, real* square, const real* g, const double* rate, real epsilon, int64 size) {
    real pace = *rate;
    each(size, [&](int64 i) {
        real weight = w[i], gradient = g[i], total = square[i] += gradient * gradient;
        w[i] = weight - pace * gradient / (sqrt(total) + epsilon);
    });
}

KERNEL rmsprop(real* w, real* square, real* velocity, const real* g, const double* rate, double rho,
               real epsilon, real momentum, int64 size) {
    real pace = *rate;
    each(size, [&](int64 i) {
        real weight = w[i], gradient = g[i], second = blend(square[i], gradient * gradient, rho);
        real direction = gradient / (sqrt(second) + epsilon);
        if (velocity) direction = velocity[i] = momentum * velocity[i] + direction;
        square[i] = second;
        w[i] = weight - pace * direction;
    });
}

KERNEL adadelta(real* w, real* square, real* change, const real* g, const double* rate, double rho,
                real epsilon, int64 size) {
    real pace = *rate;
    each(size, [&](int64 i) {
        real weight = w[i], gradient = g[i], moved = change[i], second = blend(square[i], gradient * gradient, rho);
        real direction = gradient * sqrt(moved + epsilon) / sqrt(second + epsilon);
        square[i] = second;
        change[i] = blend(moved, direction * direction, rho);
        w[i] = weight - pace * direction;
    });
}

KERNEL clip_by_norm(real* g, const double* squares, double limit, int64 size) {
    double factor = limit / (sqrt(*squares) + 1e-6);
    if (factor >= 1) return;
    transform(g, size, Finish{}, [&](int64 i) { return real(g[i] * factor); });
}

KERNEL clip_by_value(real* g, real limit, int64 size) {
    transform(g, size, Finish{}, [&](int64 i) { return within(g[i], limit); });
}
