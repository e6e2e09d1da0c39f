// Depthwise convolution, whose groups are too thin for a tile, and the explicit im2col kernels.

#include "common.cuh"
#include "columns.cuh"
#include "patches.cuh"

// Each of the channels has `multiplier` filters.
KERNEL depthwise_forward(real* y, const real* x, const real* w, const real* bias, Finish finish, int64 size,
                         Divisor filters, Divisor multiplier, int64 channels, Patches patches) {
    each_patch(size, filters, patches, [&](int64 i, Patch patch, int64 filter) {
        const real* source = x + patch.first * channels + filter / multiplier;
        real sum = 0;
#pragma unroll 3
        for (int tap = 0; tap < patches.taps; tap++) {
            int position = patch.entries[tap];
            sum += (position >= 0 ? source[position * channels] : 0) * w[tap * filters.value + filter];
        }
        store(y, i, sum + (bias ? bias[filter] : 0), finish);
    });
}

KERNEL depthwise_input_gradients(real* dx, const real* dy, const real* w, Finish finish, int64 size,
                                 Divisor channels, int64 multiplier, Patches patches) {
    int64 filters = channels.value * multiplier;
    each_patch(size, channels, patches, [&](int64 i, Patch patch, int64 channel) {
        real sum = 0;
#pragma unroll 1
        for (int64 filter = channel * multiplier; filter < (channel + 1) * multiplier; filter++) {
            const real* source = dy + patch.first * filters + filter;
#pragma unroll 3
            for (int tap = 0; tap < patches.taps; tap++) {
                int position = patch.entries[tap];
                sum += (position >= 0 ? source[position * filters] : 0) * w[tap * filters + filter];
            }
        }
        store(dx, i, sum, finish);
    });
}

// The columns are (tap, filter).
KERNEL depthwise_weight_gradients(real* dw, const real* dy, const real* x, Divisor filters, Divisor multiplier,
                                  int64 channels, Patches patches, Columns shape) {
    Seat seat(shape);
    int64 tap = seat.column / filters, filter = seat.column - tap * filters.value, channel = filter / multiplier;
    auto term = [&](int64 row) {
        Patch patch(patches, row);
        int position = patch.entries[tap];
        real input = position >= 0 ? x[(patch.first + position) * channels + channel] : 0;
        return Pair{input * dy[row * filters.value + filter], 0};
    };
    sum_rows(shape, seat, term, [&](Pair sum) { dw[seat.column] = sum.first; });
}

KERNEL widen(int64* wide, const int* narrow, int64 size) {
    each(size, [&](int64 i) { wide[i] = narrow[i]; });
}

KERNEL im2col(real* columns, const real* x, const int64* table, int64 size, Divisor channels, Divisor entries,
              int64 inputs) {
    each(size, [&](int64 i) {
        int64 row = i / channels, sample = row / entries, position = table[row - sample * entries.value];
        bool inside = position >= 0 && position < inputs;
        columns[i] = inside ? x[(sample * inputs + position - row) * channels.value + i] : 0;
    });
}

// The table may be any, so a thread owns one channel of one sample and adds its entries in order.
KERNEL col2im(real* x, const real* columns, const int64* table, int64 size, Divisor channels, int64 entries,
              int64 inputs) {
    each(size, [&](int64 i) {
        int64 sample = i / channels, step = channels.value, channel = i - sample * step;
        real* target = x + sample * inputs * step + channel;
        const real* source = columns + sample * entries * step + channel;
#pragma unroll 1
        for (int64 position = 0; position < inputs; position++) target[position * step] = 0;
#pragma unroll 1
        for (int64 entry = 0; entry < entries; entry++) {
            int64 position = table[entry];
            if (position >= 0 && position < inputs) target[position * step] += source[entry * step];
        }
    });
}
