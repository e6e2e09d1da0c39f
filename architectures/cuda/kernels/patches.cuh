// For each of a sample's positions, `table` lists `taps` positions of another tensor's sample, or -1.
struct Patches {
    const int* table;
    Divisor positions;
    int64 others;
    int taps;
};

struct Patch {
    const int* entries;
    int64 first;  // the other tensor's row at which this sample starts
    int position;

    DEVICE Patch(const Patches& patches, int64 row) {
        int64 sample = row / patches.positions;
        position = row - sample * patches.positions.value;
        entries = patches.table + int64(position) * patches.taps;
        first = sample * patches.others;
    }
};

// work(i, its patch, its channel) for each element i of a channels-last tensor.
template <class Work> DEVICE void each_patch(int64 size, const Divisor& channels, const Patches& patches, Work work) {
    each(size, [&](int64 i) {
        int64 row = i / channels;
        work(i, Patch(patches, row), i - row * channels.value);
    });
}
