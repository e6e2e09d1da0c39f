// Batch normalisation. A thread keeps to one channel, so it works out that channel's constants once.

#include "common.cuh"
#include "columns.cuh"

// The mean is held in two parts, so that one far from zero costs no digits.
struct Standardizer {
    real mean, remainder;
    double scale;

    DEVICE Standardizer(double centre, double variance, double epsilon)
        : mean(centre), remainder(centre - mean), scale(1 / sqrt(variance + epsilon)) {}
    DEVICE Standardizer(const double* moments, const Columns& shape, const Seat& seat, double epsilon)
        : Standardizer(moments[seat.column], moments[shape.columns + seat.column], epsilon) {}
    DEVICE real centred(real x) const { return (x - mean) - remainder; }
};

// One pass, over the distances from the first row.
KERNEL statistics(double* moments, const real* x, int64 rows, Columns shape) {
    Seat seat(shape);
    double origin = x[seat.column];
    auto term = [&](int64 row) {
        double distance = x[row * shape.columns + seat.column] - origin;
        return Pair{distance, distance * distance};
    };
    sum_rows(shape, seat, term, [&](Pair sum) {
        double shift = sum.first / rows, variance = sum.second / rows - shift * shift;
        moments[seat.column] = origin + shift;
        moments[shape.columns + seat.column] = variance < 0 ? 0 : variance;
    });
}

// By `moments`, or without them by `mean` and `variance`.
KERNEL normalize(real* y, const real* x, const double* moments, const real* mean, const real* variance,
                 const real* gamma, const real* beta, double epsilon, Finish finish, Columns shape) {
    Seat seat(shape);
    Standardizer channel(moments ? moments[seat.column] : mean[seat.column],
                         moments ? moments[shape.columns + seat.column] : variance[seat.column], epsilon);
    real gain = gamma[seat.column] * channel.scale, offset = beta[seat.column];
    transform_rows(y, shape, seat, finish, [&](int64 i) { return channel.centred(x[i]) * gain + offset; });
}

// One block, so that all threads read the count before it changes.
KERNEL track(real* mean, real* variance, int64* batches, const double* moments, int64 channels, double unbias,
             double momentum) {
    int64 count = *batches + 1;
    __syncthreads();
    if (threadIdx.x == 0) *batches = count;
    double share = momentum < 0 ? 1.0 / count : momentum;
    each(channels, [&](int64 i) {
        mean[i] += share * (moments[i] - mean[i]);
        variance[i] += share * (moments[channels + i] * unbias - variance[i]);
    });
}

KERNEL parameter_gradients(real* dgamma, real* dbeta, const real* dy, const real* x, const double* moments,
                           double epsilon, Columns shape) {
    Seat seat(shape);
    Standardizer channel(moments, shape, seat, epsilon);
    auto term = [&](int64 row) {
        int64 i = row * shape.columns + seat.column;
        return Pair{dy[i] * channel.centred(x[i]), dy[i]};
    };
    sum_rows(shape, seat, term, [&](Pair sum) {
        dgamma[seat.column] = sum.first * channel.scale;
        dbeta[seat.column] = sum.second;
    });
}

KERNEL input_gradients(real* dx, const real* dy, const real* x, const double* moments, const real* gamma,
                       const real* dgamma, const real* dbeta, double share, double epsilon, Finish finish,
                       Columns shape) {
    Seat seat(shape);
    Standardizer channel(moments, shape, seat, epsilon);
    real gain = gamma[seat.column] * channel.scale, drift = dbeta[seat.column] * share;
    real tilt = dgamma[seat.column] * channel.scale * share;
    transform_rows(dx, shape, seat, finish,
                   [&](int64 i) { return gain * (dy[i] - (drift + channel.centred(x[i]) * tilt)); });
}
