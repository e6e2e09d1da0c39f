// Losses with their gradients, and the other sums over a whole array.

#include "common.cuh"
#include "rows.cuh"

// A grid of one block adds its sum to `total`. A longer one leaves partial sums for add_partials.
struct Total {
    double* total;
    double* partials;
    int overwrite;
};

// Shared memory: a double for each warp.
DEVICE void contribute(const Total& to, double sum) {
    double* warps = shared<double>();
    sum = team_sum(sum, 32);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x) return;
    for (int warp = 1; warp < THREADS / 32; warp++) sum += warps[warp];
    if (to.partials) to.partials[blockIdx.x] = sum;
    else *to.total = to.overwrite ? sum : *to.total + sum;
}

KERNEL add_partials(Total to, const double* partials, int64 size) {
    double sum = 0;
    each(size, [&](int64 i) { sum += partials[i]; });
    contribute(to, sum);
}

struct Loss {
    real* dy;
    const real* y;
    const real* target;
    const real* weights;
    double scale;
};

// formula(y, target, derivative) returns one element's loss.
template <class Formula>
DEVICE void mean_loss(const Total& to, const Loss& loss, int64 size, const Divisor& columns, Formula formula) {
    double sum = 0, share = 1.0 / columns.value;
    each(size, [&](int64 i) {
        double weight = loss.weights ? loss.weights[i / columns] * share : share;
        real derivative;
        sum += weight * formula(loss.y[i], loss.target[i], derivative);
        if (loss.dy) loss.dy[i] = loss.scale * weight * derivative;
    });
    contribute(to, sum);
}

KERNEL mean_squared_error(Total to, Loss loss, int64 size, Divisor columns) {
    mean_loss(to, loss, size, columns, [](real y, real target, real& derivative) {
        double error = double(y) - target;
        derivative = 2 * error;
        return error * error;
    });
}

KERNEL cross_entropy(Total to, Loss loss, int64 size, Divisor columns) {
    mean_loss(to, loss, size, columns, [](real y, real target, real& derivative) {
        real odds = exp(-fabs(y)), rarer = odds / (1 + odds);
        derivative = y > 0 ? (1 - target) - rarer : rarer - target;
        return at_least(y, 0) - double(y) * target + log1p(odds);
    });
}

KERNEL softmax_cross_entropy(Total to, Loss loss, Rows shape) {
    double sum = 0;
    each_row(shape, [&](Row row) {
        real top = row.maximum(loss.y), total = row.sum([&](int64 i) { return exp(loss.y[i] - top); });
        real mass = row.sum([&](int64 i) { return loss.target[i]; }), logarithm = log(total);
        row.each([&](int64 i) {
            double weight = loss.weights ? loss.weights[row.index] : 1;
            sum += weight * loss.target[i] * (double(top) - loss.y[i] + logarithm);
            if (loss.dy) loss.dy[i] = loss.scale * weight * (exp(loss.y[i] - top) / total * mass - loss.target[i]);
        });
    });
    contribute(to, sum);
}

KERNEL penalty(Total to, const real* w, double l1, double l2, int64 size) {
    double sum = 0;
    each(size, [&](int64 i) {
        double magnitude = fabs(w[i]);
        sum += magnitude * (l1 + l2 * magnitude);
    });
    contribute(to, sum);
}

KERNEL add_penalty_gradients(real* g, const real* w, real l1, real l2, int64 size) {
    transform(g, size, Finish{}, [&](int64 i) { return g[i] + (l1 * sign(w[i]) + 2 * l2 * w[i]); });
}
