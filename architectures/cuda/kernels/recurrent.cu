// Recurrent cells. A block carries SAMPLES sequences through all their steps, so a layer is one launch.
// The weights are read in place, from the cache after the first step.

#include "common.cuh"

// A block works on SAMPLES x (2 + gates) x units values: in shared memory or, if too many, in `overflow`.
struct Sequences {
    const real* w;
    const real* mask;
    real* overflow;
    int64 batch;
    int64 steps;
    ShortDivisor units;
    int cell;
    int gates;
    int blocks;
    int team;
};

DEVICE real* working_memory(const Sequences& layer) {
    int64 size = int64(SAMPLES) * (2 + layer.gates) * layer.units.value;
    return layer.overflow ? layer.overflow + blockIdx.x * size : shared<real>();
}

// For each sample s and output j, calls done(s, j, the sum over k of v[s * pitch + k] * w[j * j_step + k * k_step]).
// A team shares each sum. Barriers stand before and after.
template <class Done>
DEVICE void apply(const real* w, int64 j_step, int64 k_step, const real* v, int pitch, int outputs, int terms,
                  int team, Done done) {
    int member = threadIdx.x % team;
    __syncthreads();
#pragma unroll 1
    for (int first = 0; first < outputs; first += blockDim.x / team) {
        int j = first + threadIdx.x / team;
        real sums[SAMPLES] = {};
        if (j < outputs) {
#pragma unroll 4
            for (int k = member; k < terms; k += team) {
                real weight = __ldg(w + j * j_step + k * k_step);
#pragma unroll
                for (int s = 0; s < SAMPLES; s++) sums[s] += weight * v[s * pitch + k];
            }
        }
#pragma unroll
        for (int s = 0; s < SAMPLES; s++) {
            real sum = team_sum(sums[s], team);
            if (j < outputs && member == 0) done(s, j, sum);
        }
    }
    __syncthreads();
}

// work(sample in the block, unit, sample * steps + step, whether the step counts). A unit keeps its thread.
template <class Work> DEVICE void each_unit(const Sequences& layer, int64 first, int64 step, Work work) {
    int u = layer.units.value, present = lesser(layer.batch - first, int64(SAMPLES)) * u;
#pragma unroll 1
    for (int i = threadIdx.x; i < present; i += blockDim.x) {
        int s = i / layer.units;
        int64 row = (first + s) * layer.steps + step;
        work(s, i - s * u, row, !layer.mask || layer.mask[row] != 0);
    }
}

DEVICE void clear(real* memory, int size) {
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < size; i += blockDim.x) memory[i] = 0;
    __syncthreads();
}

KERNEL forward(real* h, real* last, real* saved, const real* projected, const real* bias, Sequences layer) {
    int u = layer.units.value, width = layer.gates * u, cell = layer.cell;
    // `other` is an LSTM's c, or q where the reset comes first.
    real *state = working_memory(layer), *other = state + SAMPLES * u, *sums = other + SAMPLES * u;
    auto project = [&](const real* v, int from, int to) {
        apply(layer.w + int64(from) * u, u, 1, v, u, to - from, u, layer.team, [&](int s, int j, real sum) {
            sums[s * width + from + j] = sum + (bias ? bias[from + j] : 0);
        });
    };
    for (int64 first = int64(blockIdx.x) * SAMPLES; first < layer.batch; first += int64(gridDim.x) * SAMPLES) {
        clear(state, 2 * SAMPLES * u);
#pragma unroll 1
        for (int64 step = 0; step < layer.steps; step++) {
            project(state, 0, cell == CELL_GRU_RESET_BEFORE ? 2 * u : width);
            if (cell == CELL_GRU_RESET_BEFORE) {
                each_unit(layer, first, step, [&](int s, int j, int64 row, bool) {
                    other[s * u + j] = sigmoid(projected[row * width + j] + sums[s * width + j]) * state[s * u + j];
                });
                project(other, 2 * u, width);
            }
            each_unit(layer, first, step, [&](int s, int j, int64 row, bool counts) {
                const real *p = projected + row * width + j, *sum = sums + s * width + j;
                real now = state[s * u + j], kept[5] = {0, 0, 0, 0, other[s * u + j]};
                if (counts && cell == CELL_LSTM) {
                    real i = p[0] + sum[0], f = p[u] + sum[u], g = p[2 * u] + sum[2 * u], o = p[3 * u] + sum[3 * u];
                    kept[0] = sigmoid(i), kept[1] = sigmoid(f), kept[2] = tanh(g), kept[3] = sigmoid(o);
                    other[s * u + j] = kept[4] = kept[1] * kept[4] + kept[0] * kept[2];
                    now = kept[3] * tanh(kept[4]);
                } else if (counts && layer.gates == 3) {
                    real r = p[0] + sum[0], z = p[u] + sum[u], n = p[2 * u];
                    kept[0] = sigmoid(r), kept[1] = sigmoid(z);
                    kept[2] = tanh(n + (cell == CELL_GRU ? kept[0] : 1) * sum[2 * u]);
                    kept[3] = cell == CELL_GRU ? sum[2 * u] : kept[4];
                    now = (1 - kept[1]) * kept[2] + kept[1] * now;
                } else if (counts) {
                    now = cell == CELL_TANH ? tanh(p[0] + sum[0]) : at_least(p[0] + sum[0], 0);
                }
                h[row * u + j] = state[s * u + j] = now;
                if (last && step == layer.steps - 1) last[(first + s) * u + j] = now;
#pragma unroll
                for (int block = 0; block < 5; block++)
                    if (saved && block < layer.blocks) saved[(row * layer.blocks + block) * u + j] = kept[block];
            });
        }
    }
}

// Leaves the gradients by the weights and the bias to a matrix product.
KERNEL backward(real* dprojected, const real* dh, const real* dlast, const real* h, const real* saved,
                Sequences layer) {
    int u = layer.units.value, width = layer.gates * u, kept_width = layer.blocks * u, cell = layer.cell;
    // The gradients by the state; by an LSTM's c, or by q where the reset comes first; and by h @ w.T + bias.
    real *carry = working_memory(layer), *other = carry + SAMPLES * u, *dsums = other + SAMPLES * u;
    for (int64 first = int64(blockIdx.x) * SAMPLES; first < layer.batch; first += int64(gridDim.x) * SAMPLES) {
        clear(carry, SAMPLES * (2 * u + width));
#pragma unroll 1
        for (int64 step = layer.steps - 1; step >= 0; step--) {
            each_unit(layer, first, step, [&](int s, int j, int64 row, bool counts) {
                real total = carry[s * u + j] + (dh ? dh[row * u + j] : 0), d[4] = {}, reset = 1;
                if (dlast && step == layer.steps - 1) total += dlast[(first + s) * u + j];
                const real* kept = saved + row * kept_width + j;
                real passed = counts ? 0 : total;
                if (counts && cell == CELL_LSTM) {
                    real i = kept[0], f = kept[u], g = kept[2 * u], o = kept[3 * u];
                    real before = step ? kept[4 * u - kept_width] : 0, squashed = tanh(kept[4 * u]);
                    real dc = other[s * u + j] + total * o * (1 - squashed * squashed);
                    d[0] = dc * g * i * (1 - i), d[1] = dc * before * f * (1 - f);
                    d[2] = dc * i * (1 - g * g), d[3] = total * squashed * o * (1 - o);
                    other[s * u + j] = dc * f;
                } else if (counts && layer.gates == 3) {
                    real r = kept[0], z = kept[u], n = kept[2 * u], before = step ? h[(row - 1) * u + j] : 0;
                    d[1] = total * (before - n) * z * (1 - z), d[2] = total * (1 - z) * (1 - n * n);
                    if (cell == CELL_GRU) d[0] = d[2] * kept[3 * u] * r * (1 - r), reset = r;
                    passed = total * z;
                } else if (counts) {
                    real now = h[row * u + j];
                    d[0] = cell == CELL_TANH ? total * (1 - now * now) : now > 0 ? total : 0;
                }
                carry[s * u + j] = passed;
#pragma unroll
                for (int gate = 0; gate < 4; gate++) {
                    if (gate >= layer.gates) continue;
                    dprojected[row * width + gate * u + j] = d[gate];
                    dsums[s * width + gate * u + j] = gate == 2 ? d[gate] * reset : d[gate];
                }
            });
            if (step == 0) break;  // the state before it is a constant zero
            if (cell == CELL_GRU_RESET_BEFORE) {
                apply(layer.w + int64(2 * u) * u, 1, u, dsums + 2 * u, width, u, u, layer.team,
                      [&](int s, int j, real sum) { other[s * u + j] = sum; });
                each_unit(layer, first, step, [&](int s, int j, int64 row, bool counts) {
                    if (!counts) return;
                    real r = saved[row * kept_width + j], dq = other[s * u + j];
                    dprojected[row * width + j] = dsums[s * width + j] = dq * h[(row - 1) * u + j] * r * (1 - r);
                    carry[s * u + j] += dq * r;
                });
            }
            apply(layer.w, 1, u, dsums, width, u, cell == CELL_GRU_RESET_BEFORE ? 2 * u : width, layer.team,
                  [&](int s, int j, real sum) { carry[s * u + j] += sum; });
        }
    }
}
