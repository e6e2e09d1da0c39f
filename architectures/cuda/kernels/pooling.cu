// Pooling. A forward pass lists each window's inputs; a backward pass lists the windows that hold each input.

#include "common.cuh"
#include "patches.cuh"

KERNEL max_pool(real* y, int* winners, const real* x, int64 size, Divisor channels, Patches patches) {
    each_patch(size, channels, patches, [&](int64 i, Patch patch, int64 channel) {
        const real* source = x + patch.first * channels.value + channel;
        real best = 0;
        int winner = -1;
#pragma unroll 4
        for (int tap = 0; tap < patches.taps; tap++) {
            int position = patch.entries[tap];
            real value = source[greater(position, 0) * channels.value];
            bool wins = (position >= 0) & ((winner < 0) | (value > best) | (value != value));
            best = wins ? value : best;
            winner = wins ? position : winner;
        }
        y[i] = best;
        if (winners) winners[i] = winner;
    });
}

KERNEL max_pool_backward(real* dx, const real* dy, const int* winners, Finish finish, int64 size,
                         Divisor channels, Patches patches) {
    each_patch(size, channels, patches, [&](int64 i, Patch patch, int64 channel) {
        real sum = 0;
#pragma unroll 4
        for (int tap = 0; tap < patches.taps; tap++) {
            int window = patch.entries[tap];
            int64 place = (patch.first + greater(window, 0)) * channels.value + channel;
            real gradient = dy[place];
            sum += (window >= 0) & (winners[place] == patch.position) ? gradient : 0;
        }
        store(dx, i, sum, finish);
    });
}

KERNEL average_pool(real* y, const real* x, const int* counts, int64 size, Divisor channels, Patches patches) {
    each_patch(size, channels, patches, [&](int64 i, Patch patch, int64 channel) {
        const real* source = x + patch.first * channels.value + channel;
        double sum = 0;
#pragma unroll 8
        for (int tap = 0; tap < patches.taps; tap++) {
            int position = patch.entries[tap];
            sum += position >= 0 ? source[position * channels.value] : 0;
        }
        y[i] = sum / counts[patch.position];
    });
}

KERNEL average_pool_backward(real* dx, const real* dy, const int* counts, Finish finish, int64 size,
                             Divisor channels, Patches patches) {
    each_patch(size, channels, patches, [&](int64 i, Patch patch, int64 channel) {
        real sum = 0;
#pragma unroll 1
        for (int tap = 0; tap < patches.taps; tap++) {
            int window = patch.entries[tap];
            if (window >= 0) sum += dy[(patch.first + window) * channels.value + channel] / counts[window];
        }
        store(dx, i, sum, finish);
    });
}
