# The three 64-bit string hashes that TensorFlow's bucket ops promise never to change:
# FarmHash's fingerprint, a seeded MurmurHash64A, and SipHash-2-4.
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    #define GRT_FARM_0 0xc3a5c85c97cb3127ULL
    #define GRT_FARM_1 0xb492b66fbe98f273ULL
    #define GRT_FARM_2 0x9ae16a3b2f90404fULL
    """
    const uint64_t K0 "GRT_FARM_0"
    const uint64_t K1 "GRT_FARM_1"
    const uint64_t K2 "GRT_FARM_2"


ctypedef struct Pair:
    uint64_t first
    uint64_t second


# Up to 8 bytes as a little-endian number.
cdef inline uint64_t part(const uint8_t* data, size_t count) noexcept nogil:
    cdef uint64_t number = 0
    memcpy(&number, data, count)
    return number


cdef inline uint64_t word(const uint8_t* data) noexcept nogil:
    return part(data, 8)


cdef inline uint64_t right(uint64_t x, int bits) noexcept nogil:
    return x >> bits | x << (64 - bits)


cdef inline uint64_t fold(uint64_t x) noexcept nogil:
    return x ^ x >> 47


cdef inline uint64_t combine(uint64_t u, uint64_t v, uint64_t factor) noexcept nogil:
    return fold((v ^ fold((u ^ v) * factor)) * factor) * factor


cdef inline uint64_t farm_up_to_16(const uint8_t* s, uint64_t n) noexcept nogil:
    cdef uint64_t factor = K2 + 2 * n, a, b
    if n >= 8:
        a, b = word(s) + K2, word(s + n - 8)
        return combine(right(b, 37) * factor + a, (right(a, 25) + b) * factor, factor)
    if n >= 4:
        return combine(n + (part(s, 4) << 3), part(s + n - 4, 4), factor)
    if n == 0:
        return K2
    a, b = s[0] + (<uint32_t>s[n >> 1] << 8), n + (<uint32_t>s[n - 1] << 2)
    return fold(a * K2 ^ b * K0) * K2


cdef inline uint64_t farm_up_to_64(const uint8_t* s, uint64_t n) noexcept nogil:
    cdef uint64_t factor = K2 + 2 * n
    cdef uint64_t a = word(s) * (K1 if n <= 32 else K2), b = word(s + 8)
    cdef uint64_t c = word(s + n - 8) * factor, d = word(s + n - 16) * K2
    cdef uint64_t y = right(a + b, 43) + right(c, 30) + d
    cdef uint64_t z = combine(y, a + right(b + K2, 18) + c, factor)
    if n <= 32:
        return z
    cdef uint64_t e = word(s + 16) * factor, f = word(s + 24)
    cdef uint64_t g = (y + word(s + n - 32)) * factor, h = (z + word(s + n - 24)) * factor
    return combine(right(e + f, 43) + right(g, 30) + h, e + right(f + a, 18) + g, factor)


cdef inline Pair farm_32_bytes(const uint8_t* s, uint64_t a, uint64_t b) noexcept nogil:
    cdef uint64_t start = a + word(s), total = start + word(s + 8) + word(s + 16)
    cdef uint64_t last = word(s + 24)
    return Pair(total + last, right(b + start + last, 21) + right(total, 44) + start)


cdef inline uint64_t farm_long(const uint8_t* s, uint64_t n) noexcept nogil:
    cdef uint64_t y = 81 * K1 + 113, z = fold(y * K2 + 113) * K2, x = 81 * K2 + word(s)
    cdef uint64_t factor = K1, weight = 1, block, last = (n - 1) // 64
    cdef Pair v = Pair(0, 0), w = Pair(0, 0)
    cdef const uint8_t* at
    for block in range(last + 1):
        at = s + 64 * block
        if block == last:  # the final 64 bytes, which may overlap the block before
            at, factor, weight = s + n - 64, K1 + ((z & 0xFF) << 1), 9
            w.first += (n - 1) & 63
            v.first += w.first
            w.first += v.first
        x = (right(x + y + v.first + word(at + 8), 37) * factor) ^ (w.second * weight)
        y = right(y + v.second + word(at + 48), 42) * factor + v.first * weight + word(at + 40)
        z = right(z + w.first, 33) * factor
        v = farm_32_bytes(at, v.second * factor, x + w.first)
        w = farm_32_bytes(at + 32, z + w.second, y + word(at + 16))
        x, z = z, x
    return combine(
        combine(v.first, w.first, factor) + fold(y) * K0 + z,
        combine(v.second, w.second, factor) + x,
        factor,
    )


cdef inline uint64_t farm_hash(const uint8_t* s, uint64_t n) noexcept nogil:
    if n <= 16:
        return farm_up_to_16(s, n)
    return farm_up_to_64(s, n) if n <= 64 else farm_long(s, n)


cdef inline uint64_t murmur_hash(const uint8_t* s, uint64_t n) noexcept nogil:
    cdef uint64_t factor = 0xC6A4A7935BD1E995ULL, state = 0xDECAFCAFFEULL ^ (n * factor), block
    for block in range(n // 8):
        state = (state ^ fold(word(s + 8 * block) * factor) * factor) * factor
    if n % 8:
        state = (state ^ part(s + n - n % 8, n % 8)) * factor
    return fold(fold(state) * factor)


cdef inline void sip_rounds(uint64_t* v, int rounds) noexcept nogil:
    cdef int _
    for _ in range(rounds):
        v[0] += v[1]
        v[2] += v[3]
        v[1], v[3] = right(v[1], 51) ^ v[0], right(v[3], 48) ^ v[2]
        v[0] = right(v[0], 32) + v[3]
        v[2] += v[1]
        v[1], v[3] = right(v[1], 47) ^ v[2], right(v[3], 43) ^ v[0]
        v[2] = right(v[2], 32)


cdef inline uint64_t sip_hash(const uint8_t* s, uint64_t n, Pair key) noexcept nogil:
    cdef uint64_t[4] v = [
        key.first ^ 0x736F6D6570736575ULL, key.second ^ 0x646F72616E646F6DULL,
        key.first ^ 0x6C7967656E657261ULL, key.second ^ 0x7465646279746573ULL,
    ]
    cdef uint64_t block, message
    for block in range(n // 8 + 1):
        message = word(s + 8 * block) if block < n // 8 else part(s + 8 * block, n % 8) | n << 56
        v[3] ^= message
        sip_rounds(v, 2)
        v[0] ^= message
    v[2] ^= 0xFF
    sip_rounds(v, 4)
    return v[0] ^ v[1] ^ v[2] ^ v[3]


# A hash of two hashes, as in a feature cross.
cdef inline uint64_t chain_hash(uint64_t first, uint64_t second) noexcept nogil:
    cdef uint64_t factor = 0xC6A4A7935BD1E995ULL
    return fold(fold((first ^ factor ^ fold(second * factor) * factor) * factor) * factor)
