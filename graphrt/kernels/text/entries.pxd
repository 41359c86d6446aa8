# A hash table from keys of any bytes to rows of one size.
#
# Entries lie side by side in the order of their coming, each a key and its row. An open index, at
# most half full, has their numbers. Strings of more than 8 bytes lie in a pool.
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcmp, memcpy, memmove, memset

from graphrt.kernels.core.strings cimport String
from graphrt.kernels.text.hashes cimport farm_hash, part


ctypedef struct Held:
    uint64_t word  # up to 8 bytes themselves, or where more lie in the pool
    int64_t size


# An empty one has `number` 0.
ctypedef struct Bucket:
    uint32_t hash
    uint32_t number  # of the entry, from 1


# All zeros but the first two is an empty table.
ctypedef struct Entries:
    int64_t stride  # of an entry: a multiple of 8
    int64_t helds   # how many of them begin an entry: the key, and the row if that is of strings
    int64_t count, room
    char* entries
    Bucket* buckets
    uint64_t mask
    uint8_t* pool
    int64_t pool_used, pool_room, pool_dead


cdef inline void free_entries(Entries* table) noexcept nogil:
    free(table.entries)
    free(table.buckets)
    free(table.pool)


cdef inline Held* entry_at(const Entries* table, int64_t index) noexcept nogil:
    return <Held*>(table.entries + index * table.stride)


# It lasts until the table changes.
cdef inline String held_string(const Entries* table, const Held* held) noexcept nogil:
    if held.size > 8:
        return String(table.pool + held.word, held.size)
    return String(<const uint8_t*>&held.word, held.size)


cdef inline uint64_t packed(String brief) noexcept nogil:
    cdef int64_t size = brief.size
    if size >= 4:
        return part(brief.data, 4) | part(brief.data + size - 4, 4) << 8 * (size - 4)
    if size == 0:
        return 0
    return brief.data[0] | brief.data[size >> 1] << 8 * (size >> 1) | brief.data[size - 1] << 8 * (size - 1)


cdef inline uint32_t hash_of(String key) noexcept nogil:
    if key.size > 8:
        return farm_hash(key.data, key.size) >> 32
    cdef uint64_t mixed = (packed(key) + key.size) * <uint64_t>0x9E3779B97F4A7C15ULL
    return (mixed ^ mixed >> 32) * <uint64_t>0xD6E8FEB86659FD93ULL >> 32


# The key's bucket, or the empty one where it would go. The table must have buckets.
cdef inline Bucket* bucket_for(const Entries* table, String key, uint32_t hash) noexcept nogil:
    cdef uint64_t place = hash & table.mask, word = packed(key) if key.size <= 8 else 0
    cdef const Held* held
    while table.buckets[place].number:
        if table.buckets[place].hash == hash:
            held = entry_at(table, table.buckets[place].number - 1)
            if held.size == key.size:
                if held.word == word if key.size <= 8 else not memcmp(table.pool + held.word, key.data, key.size):
                    break
        place = (place + 1) & table.mask
    return &table.buckets[place]


# The key's index among the entries, or -1.
cdef inline int64_t find_entry(const Entries* table, String key) noexcept nogil:
    return <int64_t>bucket_for(table, key, hash_of(key)).number - 1 if table.count else -1


# Make room for `count` more entries, and `size` more bytes in the pool. False if there is no memory.
cdef inline bint reserve_entries(Entries* table, int64_t count, int64_t size) noexcept nogil:
    cdef int64_t room = max(table.count + count, table.room + table.room // 2)
    cdef char* entries
    if table.count + count > table.room:
        if room > INT32_MAX or <double>room * table.stride > 1e18:
            return False
        entries = <char*>realloc(table.entries, room * table.stride)
        if entries == NULL:
            return False
        table.entries, table.room = entries, room
    if 2 * (table.count + count) > <int64_t>table.mask and not grow_index(table, table.count + count):
        return False
    return table.pool_used + size <= table.pool_room or renew_pool(table, size)


cdef inline bint grow_index(Entries* table, int64_t count) noexcept nogil:
    cdef uint64_t old, place, mask = 15
    while <int64_t>mask < 2 * count:
        mask = 2 * mask + 1
    cdef Bucket* buckets = <Bucket*>calloc(mask + 1, sizeof(Bucket))
    if buckets == NULL:
        return False
    for old in range(table.mask + 1 if table.count else 0):
        if table.buckets[old].number:
            place = table.buckets[old].hash & mask
            while buckets[place].number:
                place = (place + 1) & mask
            buckets[place] = table.buckets[old]
    free(table.buckets)
    table.buckets, table.mask = buckets, mask
    return True


# Move the strings that are still held to a new pool. The slack pays for the walk over all entries.
cdef inline bint renew_pool(Entries* table, int64_t size) noexcept nogil:
    cdef int64_t index, k, used = 0, live = table.pool_used - table.pool_dead
    cdef int64_t room = live + size + live // 2 + table.count * table.helds
    cdef uint8_t* pool = <uint8_t*>malloc(room)
    cdef Held* held
    if pool == NULL:
        return False
    for index in range(table.count):
        for k in range(table.helds):
            held = entry_at(table, index) + k
            if held.size > 8:
                memcpy(pool + used, table.pool + held.word, held.size)
                held.word, used = used, used + held.size
    free(table.pool)
    table.pool, table.pool_used, table.pool_room, table.pool_dead = pool, used, room, 0
    return True


# What a string of that size takes in the pool.
cdef inline int64_t pooled_size(int64_t size) noexcept nogil:
    return size if size > 8 else 0


# Make `held` a copy of `string`, for which room is reserved.
cdef inline void hold_string(Entries* table, Held* held, String string) noexcept nogil:
    table.pool_dead += pooled_size(held.size)
    held.word, held.size = packed(string) if string.size <= 8 else table.pool_used, string.size
    if string.size > 8:
        memcpy(table.pool + table.pool_used, string.data, string.size)
        table.pool_used += string.size


# The key's index. If it is new, room must be reserved, and its row is zeros.
cdef inline int64_t add_entry(Entries* table, String key) noexcept nogil:
    cdef uint32_t hash = hash_of(key)
    cdef Bucket* bucket = bucket_for(table, key, hash)
    if not bucket.number:
        hold_string(table, <Held*>memset(entry_at(table, table.count), 0, table.stride), key)
        table.count += 1
        bucket[0] = Bucket(hash, <uint32_t>table.count)
    return bucket.number - 1


# The last entry takes its place.
cdef inline void remove_entry(Entries* table, String key) noexcept nogil:
    cdef Bucket* bucket = bucket_for(table, key, hash_of(key)) if table.count else NULL
    if bucket == NULL or not bucket.number:
        return
    cdef uint32_t number = bucket.number
    cdef Held* entry = entry_at(table, number - 1)
    cdef int64_t k
    for k in range(table.helds):
        table.pool_dead += pooled_size(entry[k].size)
    cdef String last = held_string(table, entry_at(table, table.count - 1))
    bucket_for(table, last, hash_of(last)).number = number
    table.count -= 1
    memmove(entry, entry_at(table, table.count), table.stride)
    # Later buckets move back into the gap, unless their searches start after it.
    cdef uint64_t gap = bucket - table.buckets, place = (gap + 1) & table.mask
    while table.buckets[place].number:
        if (place - table.buckets[place].hash) & table.mask >= (place - gap) & table.mask:
            table.buckets[gap], gap = table.buckets[place], place
        place = (place + 1) & table.mask
    table.buckets[gap].number = 0
