// Passes in which a team of threads takes each row.

struct Rows {
    int64 rows;
    int64 columns;
    int team;
};

// A team past the last row has no columns, but takes part in its warp's shuffles.
struct Row {
    int64 index, first, end;
    int team;

    template <class Work> DEVICE void each(Work work) const {
#pragma unroll 1
        for (int64 i = first; i < end; i += team) work(i);
    }

    template <class Term> DEVICE real sum(Term term) const {
        real total = 0;
        each([&](int64 i) { total += term(i); });
        return team_sum(total, team);
    }

    DEVICE real maximum(const real* x) const {
        real top = __int_as_float(0xff800000);  // minus infinity
        each([&](int64 i) { top = greater(top, x[i]); });
        return team_maximum(top, team);
    }
};

template <class Work> DEVICE void each_row(const Rows& shape, Work work) {
    int teams = THREADS / shape.team;
#pragma unroll 1
    for (int64 first = int64(blockIdx.x) * teams; first < shape.rows; first += int64(gridDim.x) * teams) {
        int64 row = first + threadIdx.x / shape.team, start = row * shape.columns;
        int64 end = row < shape.rows ? start + shape.columns : 0;
        work(Row{row, start + threadIdx.x % shape.team, end, shape.team});
    }
}
