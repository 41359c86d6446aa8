# Reads messages as protobuf would, if they are written as protobuf writes them. All else is left to
# it: damage, a field that comes twice, maps, and sizes at which Python's objects would be dear.
# All is checked at once, but a field becomes an object only when it is asked for, and is not kept.

cdef enum:
    DEEPEST = 16
    MOST_FIELDS = 1 << 22  # in all
    MOST_NUMBERS = 1 << 12  # in one message
    LARGEST_TAG = 5  # bytes

cdef enum Kind:
    INT32, INT64, UINT32, UINT64, BOOL, FLOAT, DOUBLE, STRING, BYTES, MESSAGE, OTHER

cdef tuple KINDS = ("int32", "int64", "uint32", "uint64", "bool", "float", "double", "string", "bytes")
cdef tuple DEFAULTS = (0, 0, 0, 0, False, 0.0, 0.0, "", b"", None, None)


cdef class Layout:
    """The fields of one type of message."""

    cdef dict fields, by_name

    def __init__(self):
        self.fields, self.by_name = {}, {}

    def add(self, uint32_t number, str name, kind, bint is_repeated, bint is_choice):
        """`kind` is the name of a scalar type, or a Layout."""
        cdef Field field = Field.__new__(Field)
        field.name, field.number = name, number
        field.is_repeated, field.is_choice = is_repeated, is_choice
        field.bit = <uint64_t>1 << (0 if is_choice else 1 + len(self.fields) % 63)
        if isinstance(kind, Layout):
            field.kind, field.layout = MESSAGE, kind
            default = new_message(kind, b"", 0, 0)
        else:
            field.kind = <Kind><int>KINDS.index(kind) if kind in KINDS else OTHER
            default = DEFAULTS[<int>field.kind]
        field.default = () if is_repeated else default
        self.fields[number] = self.by_name[name] = field

    def read(self, bytes data not None, bint takes_unknown):
        """None unless `data` is plain."""
        cdef int left = MOST_FIELDS
        try:
            check_message(self, data, 0, len(data), takes_unknown, DEEPEST, &left)
        except ValueError:  # which UnicodeDecodeError is too
            return None
        return new_message(self, data, 0, len(data))


cdef class Field:
    cdef str name
    cdef uint64_t number
    cdef uint64_t bit  # for telling that it comes twice; the choices of a oneof share one
    cdef Kind kind
    cdef bint is_repeated, is_choice
    cdef Layout layout
    cdef object default


@cython.no_gc
cdef class PlainMessage:
    """Its fields are attributes, for reading only. The methods are protobuf's."""

    cdef Layout layout
    cdef bytes data
    cdef int64_t start, stop

    def __getattribute__(self, name):
        cdef Field field = self.layout.by_name.get(name)
        if field is None:
            return PyObject_GenericGetAttr(self, name)
        cdef const unsigned char* data = self.data
        cdef int64_t at = self.start, start = 0
        cdef uint64_t tag = 0
        cdef list items = None
        while at < self.stop:
            at = read_field(data, at, self.stop, &tag, &start)
            if tag >> 3 != field.number:
                continue
            if not field.is_repeated:
                return read_value(field, self.data, start, at)
            if items is None:
                items = []
            if field.kind >= STRING:
                items.append(read_value(field, self.data, start, at))
            while field.kind < STRING and start < at:
                items.append(read_number(field.kind, data, &start, at))
        return field.default if items is None else items

    @property
    def undeclared_fields(self):
        cdef int64_t at = self.start, after, start = 0
        cdef uint64_t tag = 0
        cdef list found = []
        while at < self.stop:
            after = read_field(self.data, at, self.stop, &tag, &start)
            if tag >> 3 not in self.layout.fields:
                found.append(self.data[at:after])
            at = after
        return b"".join(found)

    def WhichOneof(self, name):
        cdef int64_t at = self.start, start = 0
        cdef uint64_t tag = 0
        cdef Field field
        while at < self.stop:
            at = read_field(self.data, at, self.stop, &tag, &start)
            field = self.layout.fields.get(tag >> 3)
            if field is not None and field.is_choice:
                return field.name
        return None

    def SerializeToString(self):
        return self.data[self.start:self.stop]


cdef PlainMessage new_message(Layout layout, bytes data, int64_t start, int64_t stop):
    cdef PlainMessage message = PlainMessage.__new__(PlainMessage)
    message.layout, message.data, message.start, message.stop = layout, data, start, stop
    return message


cdef object read_value(Field field, bytes whole, int64_t start, int64_t stop):
    if field.kind == MESSAGE:
        return new_message(field.layout, whole, start, stop)
    if field.kind == STRING:
        return (<const char*>whole)[start:stop].decode("utf-8")
    return whole[start:stop] if field.kind == BYTES else read_number(field.kind, whole, &start, stop)


cdef int check_message(
    Layout layout, bytes whole, int64_t at, int64_t stop, bint takes_unknown, int depth, int* left
) except -1:
    cdef const unsigned char* data = whole
    cdef int64_t start = 0, after, tag_end, numbers = 0
    cdef uint64_t tag = 0, seen = 0
    cdef Field field
    if depth == 0:
        raise ValueError
    while at < stop:
        after = read_field(data, at, stop, &tag, &start)
        tag_end = read_varint(data, at, stop, &tag)
        left[0] -= 1
        if after < 0 or tag >> 32 or max(tag_end - at, start - tag_end) > LARGEST_TAG or left[0] < 0:
            raise ValueError
        at, field = after, layout.fields.get(tag >> 3)
        if field is None:
            if not takes_unknown:
                raise ValueError
            continue
        is_packed = tag & 7 == DELIMITED and field.kind < STRING and field.is_repeated
        if field.kind == OTHER or not (is_packed or <int>(tag & 7) == wire_type(field.kind)):
            raise ValueError
        if not field.is_repeated:
            if seen & field.bit:
                raise ValueError
            seen |= field.bit
        if field.kind == MESSAGE:
            check_message(field.layout, whole, start, after, takes_unknown, depth - 1, left)
        elif field.kind == STRING:
            read_value(field, whole, start, after)
        while field.kind < STRING and start < after:
            read_number(field.kind, data, &start, after)
            numbers += 1
            if numbers > MOST_NUMBERS:
                raise ValueError
    return 0


cdef inline int wire_type(Kind kind) noexcept:
    return VARINT if kind <= BOOL else FIXED32 if kind == FLOAT else FIXED64 if kind == DOUBLE else DELIMITED


cdef object read_number(Kind kind, const unsigned char* data, int64_t* at, int64_t stop):
    cdef int64_t start = at[0]
    cdef uint64_t whole = 0
    cdef float single = 0
    cdef double wide = 0
    at[0] = read_varint(data, start, stop, &whole) if kind <= BOOL else start + (4 if kind == FLOAT else 8)
    if not 0 <= at[0] <= stop:
        raise ValueError
    if kind == FLOAT:
        memcpy(&single, data + start, 4)
        if single != single or (single == 0 and memcmp(&single, &whole, 3)):
            raise ValueError  # as a double, a NaN may change its bits, and a subnormal be flushed
        return single
    if kind == DOUBLE:
        memcpy(&wide, data + start, 8)
        return wide
    if kind == BOOL:
        return whole != 0
    if kind == INT32 or kind == INT64:
        return <int32_t>whole if kind == INT32 else <int64_t>whole
    return <uint32_t>whole if kind == UINT32 else whole
