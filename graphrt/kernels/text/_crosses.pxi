# Feature crosses: for each row, every choice of one value from each column. Part of strings.pyx.

# In the same order as in backends/cpu/native/crosses.py.
cdef enum:
    DENSE_COLUMN
    SPARSE_COLUMN
    RAGGED_COLUMN

cdef enum:
    LONGEST_INTEGER = 24
    HASHED_INTEGER_BYTES = 4  # TensorFlow leaves out the high half


# All but the first and the last are numbers of inputs.
ctypedef struct Column:
    int64_t layout
    int64_t values
    int64_t rows  # the indices, or the row splits
    int64_t shape
    int64_t hashes_integers


cdef inline int64_t rows_of(const Call* call, const Column* column) noexcept nogil:
    values, rows = call.inputs[column.values], call.inputs[column.rows]
    if column.layout == DENSE_COLUMN:
        return values.dims[0] if values.rank == 2 else -1
    if values.rank != 1:
        return -1
    if column.layout == RAGGED_COLUMN:
        return rows.size - 1
    shape = call.inputs[column.shape]
    if rows.rank != 2 or rows.dims[0] != values.size or rows.dims[1] != 2 or shape.rank != 1 or shape.size != 2:
        return -1
    return int_at(shape, 0) if int_at(shape, 1) >= 0 else -1


cdef bint find_splits(const Call* call, const Column* column, int64_t rows, int64_t* splits) noexcept nogil:
    cdef int64_t at = 0
    values = call.inputs[column.values]
    if column.layout == RAGGED_COLUMN:
        return copy_splits(call.inputs[column.rows], splits) == values.size
    splits[0] = 0
    for row in range(rows):
        if column.layout == DENSE_COLUMN:
            at += values.dims[1]
        else:
            while at < values.size and int_at(call.inputs[column.rows], 2 * at) == row:
                at += 1
        splits[row + 1] = at
    return at == values.size


cdef class Cross(Kernel):
    """Gives a sparse tensor's three parts, or a ragged one's values and splits.

    Strings are joined by `separator`. Else each value's hash is chained onto `seed`, or onto the
    first column's if that is None. The state is the number of rows. The scratch has the columns'
    row splits, the choice that is being made, and where each column's hashes start; then those.
    """

    cdef tuple kept
    cdef const Column* columns
    cdef int64_t count
    cdef String separator
    cdef HashBuckets hasher
    cdef uint64_t buckets, seed
    cdef bint has_seed

    def __init__(self, bytes columns, bytes separator, HashBuckets hasher not None, uint64_t buckets, seed):
        self.kept, self.separator = (columns, separator), string_in(separator)
        self.columns, self.count = <const Column*><const char*>columns, len(columns) // sizeof(Column)
        self.hasher, self.buckets, self.seed, self.has_seed = hasher, buckets, seed or 0, seed is not None
        self.state_bytes = sizeof(int64_t)
        if self.count == 0 or buckets == 0:
            raise ValueError("there are no columns or no buckets")
        for column in self.columns[: self.count]:
            if column.layout == SPARSE_COLUMN:
                self.reads_values |= <uint64_t>1 << min(column.shape, 63)

    cdef int bind(self, Call* call) noexcept nogil:
        cdef int64_t rows = rows_of(call, self.columns), size = 0, length = 2
        cdef int64_t cells = checked_product(rows, self.count)
        for k in range(self.count):
            size += call.inputs[self.columns[k].values].size
            if rows_of(call, self.columns + k) != rows or cells < 0:
                return DECLINE
        (<int64_t*>call.state)[0] = rows
        if call.n_outputs == 2:
            length = rows + 1
        set_result(call, call.n_outputs - 1, 1, &length)
        call.scratch_bytes = (cells + 3 * self.count + size) * sizeof(int64_t)
        call.work = WATCH_CYCLES + 1  # a few values can make very many crosses
        return OK

    cdef inline int64_t crosses_in(self, const int64_t* splits, int64_t rows, int64_t row) noexcept nogil:
        cdef int64_t crosses = 1
        for k in range(self.count):
            crosses = checked_product(crosses, splits[k * (rows + 1) + row + 1] - splits[k * (rows + 1) + row])
        return crosses

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef int64_t rows = (<const int64_t*>call.state)[0], total = 0, longest = 0
        cdef int64_t* splits = <int64_t*>task.scratch
        cdef bint is_sparse = call.n_outputs == 3
        cdef int64_t[2] dims
        for k in range(self.count):
            if not find_splits(call, self.columns + k, rows, splits + k * (rows + 1)):
                return DECLINE
        last = call.outputs[call.n_outputs - 1]
        for row in range(rows):
            crosses = self.crosses_in(splits, rows, row)
            total, longest = total + crosses, max(longest, crosses)
            if crosses < 0 or total > SIZE_LIMIT or not can_hold(last, total):
                return DECLINE
            if not is_sparse:
                put_int(last, row + 1, total)
        put_int(last, 0, rows if is_sparse else 0)
        dims[0], dims[1] = total, 2
        if is_sparse:
            put_int(last, 1, longest)
            if not resize_output(call, 0, 2, dims):
                return DECLINE
        return self.fill(call, splits, rows) if resize_output(call, is_sparse, 1, dims) else DECLINE

    cdef int fill(self, const Call* call, int64_t* splits, int64_t rows) noexcept nogil:
        cdef int64_t* choice = splits + self.count * (rows + 1)
        cdef int64_t* starts = choice + self.count
        cdef uint64_t* hashes = <uint64_t*>(starts + self.count)
        cdef int64_t* indices = <int64_t*>call.outputs[0].data
        cdef int64_t k, at = 0
        cdef uint64_t chained
        cdef Writer writer
        out, watch = call.outputs[call.n_outputs - 2], watch_of(call, 0)
        cdef bint joins = holds_strings(out)
        if joins:
            writer = start_writing(out, out.size)
        elif not self.hash_values(call, starts, hashes):
            return DECLINE
        for row in range(rows):
            for k in range(self.count):
                choice[k] = splits[k * (rows + 1) + row]
            for place in range(self.crosses_in(splits, rows, row)):
                if must_stop(watch, 16 * self.count) or (joins and not self.join(call, choice, &writer)):
                    return DECLINE
                if not joins:
                    chained = self.seed if self.has_seed else hashes[choice[0]]
                    for k in range(not self.has_seed, self.count):
                        chained = chain_hash(chained, hashes[starts[k] + choice[k]])
                    (<uint64_t*>out.data)[at] = chained % self.buckets
                if call.n_outputs == 3:
                    indices[2 * at], indices[2 * at + 1] = row, place
                at += 1
                for k in range(self.count - 1, -1, -1):
                    choice[k] += 1
                    if choice[k] < splits[k * (rows + 1) + row + 1]:
                        break
                    choice[k] = splits[k * (rows + 1) + row]
        return finish_writing(&writer) if joins else OK

    cdef bint hash_values(self, const Call* call, int64_t* starts, uint64_t* hashes) noexcept nogil:
        cdef int64_t at = 0
        cdef String text
        watch = watch_of(call, 0)
        for k in range(self.count):
            values, starts[k] = call.inputs[self.columns[k].values], at
            for i in range(values.size):
                text = String(<const uint8_t*>values.data + 8 * i, HASHED_INTEGER_BYTES)
                if holds_strings(values):
                    text = strings_of(values)[i]
                if holds_strings(values) or self.columns[k].hashes_integers:
                    hashes[at] = self.hasher.hashed(text)
                else:
                    hashes[at] = int_at(values, i)
                at += 1
                if must_stop(watch, 16 + text.size):
                    return False
        return True

    cdef bint join(self, const Call* call, const int64_t* choice, Writer* writer) noexcept nogil:
        cdef char[LONGEST_INTEGER] numeral
        for k in range(self.count):
            values = call.inputs[self.columns[k].values]
            if k:
                write_bytes(writer, self.separator)
            if holds_strings(values):
                write_bytes(writer, strings_of(values)[choice[k]])
            else:
                size = snprintf(numeral, LONGEST_INTEGER, "%lld", <long long>int_at(values, choice[k]))
                write_bytes(writer, String(<const uint8_t*>numeral, size))
        end_string(writer)
        return writer.text != NULL
