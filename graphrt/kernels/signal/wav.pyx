"""DecodeWav. ops/media/wav.py describes the format, and words the errors."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy, memset

from graphrt.kernels.core.base cimport (
    DECLINE, OK, Call, Kernel, Span, Task, share_work, span_of,
)
from graphrt.kernels.core.checks cimport checked_size, set_checked_result
from graphrt.kernels.core.strings cimport String, strings_of

cdef enum:
    MOST_CHUNKS = 64


ctypedef struct Wav:
    int64_t offset, frames, channels, rate


# An unsigned number, with its lowest byte first.
cdef inline int64_t number_at(const uint8_t* data, int size) noexcept nogil:
    cdef int64_t number = 0
    memcpy(&number, data, size)
    return number


# False unless it is a whole file, with one chunk of the format and one of data.
cdef bint read_header(String file, Wav* wav) noexcept nogil:
    cdef const uint8_t* form = NULL
    cdef const uint8_t* name
    cdef int64_t at = 12, size, data_size = -1, chunk
    if file.size < 12 or memcmp(file.data, b"RIFF", 4) or memcmp(file.data + 8, b"WAVE", 4):
        return False
    for chunk in range(MOST_CHUNKS):
        if at + 8 > file.size:
            break
        name, size, at = file.data + at, number_at(file.data + at + 4, 4), at + 8
        if size > file.size - at:
            return False
        if not memcmp(name, b"fmt ", 4):
            if size != 16 and size != 18:
                return False
            form = file.data + at
        elif not memcmp(name, b"data", 4):
            if data_size >= 0:
                return False
            wav.offset, data_size = at, size
        at += size
        if size % 2 and at < file.size and file.data[at] == 0:
            at += 1
    if at != file.size or form == NULL or data_size < 0:
        return False
    wav.channels, wav.rate = number_at(form + 2, 2), number_at(form + 4, 4)
    if number_at(form, 2) != 1 or number_at(form + 14, 2) != 16 or not wav.channels:
        return False
    wav.frames = data_size // (2 * wav.channels)
    size = 2 * wav.channels
    return number_at(form + 12, 2) == size and number_at(form + 8, 4) == size * wav.rate


cdef inline float sample_at(const uint8_t* data, int64_t index) noexcept nogil:
    cdef int16_t sample
    memcpy(&sample, data + 2 * index, 2)
    return sample * <float>(1.0 / 32768)


cdef class DecodeWav(Kernel):
    """Either size may be -1, for the file's."""

    cdef int64_t samples, channels

    def __init__(self, int64_t samples, int64_t channels):
        self.samples, self.channels = samples, channels
        self.state_bytes, self.reads_values = sizeof(Wav), 1

    cdef int bind(self, Call* call) noexcept nogil:
        cdef Wav* wav = <Wav*>call.state
        if call.inputs[0].rank != 0 or not read_header(strings_of(call.inputs[0])[0], wav):
            return DECLINE
        cdef int64_t[2] dims = [
            wav.frames if self.samples == -1 else self.samples,
            wav.channels if self.channels == -1 else self.channels,
        ]
        if set_checked_result(call, 0, 2, dims) != OK:
            return DECLINE
        share_work(call, checked_size(2, dims) // 2, max(dims[0], 1))
        return OK

    cdef int run(self, const Call* call, const Task* task) noexcept nogil:
        cdef Wav wav = (<const Wav*>call.state)[0]
        cdef const uint8_t* data = strings_of(call.inputs[0]).data + wav.offset
        cdef float* audio = <float*>call.outputs[0].data
        cdef int64_t channels = call.outputs[0].dims[1], channel, stored, i
        cdef Span mine = span_of(call.outputs[0].dims[0], task.index, call.tasks[0])
        cdef int64_t stop = max(mine.start, min(mine.stop, wav.frames))
        if channels == wav.channels:
            for i in range(mine.start * channels, stop * channels):
                audio[i] = sample_at(data, i)
        else:
            for i in range(mine.start, stop):
                for channel in range(channels):
                    stored = i * wav.channels + min(channel, wav.channels - 1)
                    audio[i * channels + channel] = sample_at(data, stored)
        memset(audio + stop * channels, 0, (mine.stop - stop) * channels * sizeof(float))
        if task.index == 0:
            (<int32_t*>call.outputs[1].data)[0] = <int32_t>wav.rate
        return OK
