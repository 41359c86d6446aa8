# Reads messages as protobuf would, if they are written as protobuf writes them. All else is left to
# it: damage, a field that comes twice, maps, and sizes at which Python's objects would be dear.

cdef enum:
    DEEPEST = 16
    MOST_MESSAGES = 1 << 16
    MOST_NUMBERS = 1 << 12  # in one field
    LARGEST_TAG = 5  # bytes

cdef enum Kind:
    INT32, INT64, UINT32, UINT64, BOOL, FLOAT, DOUBLE, STRING, BYTES, MESSAGE, OTHER

cdef tuple KINDS = ("int32", "int64", "uint32", "uint64", "bool", "float", "double", "string", "bytes")
cdef tuple DEFAULTS = (0, 0, 0, 0, False, 0.0, 0.0, "", b"", None, None)


cdef class Layout:
    """The fields of one type of message."""

    cdef dict fields, defaults

    def __init__(self):
        self.fields, self.defaults = {}, {}

    def add(self, uint32_t number, str name, kind, bint is_repeated, bint is_choice):
        """`kind` is the name of a scalar type, or a Layout."""
        cdef Field field = Field.__new__(Field)
        field.name, field.is_repeated, field.is_choice = name, is_repeated, is_choice
        if isinstance(kind, Layout):
            field.kind, field.layout = MESSAGE, kind
            default = new_message(kind, b"", 0, 0)
        else:
            field.kind = <Kind><int>KINDS.index(kind) if kind in KINDS else OTHER
            default = DEFAULTS[<int>field.kind]
        self.fields[number], self.defaults[name] = field, () if is_repeated else default

    def read(self, bytes data not None, bint takes_unknown):
        """None unless `data` is plain."""
        cdef int left = MOST_MESSAGES
        try:
            return read_message(self, data, 0, len(data), takes_unknown, DEEPEST, &left)
        except ValueError:  # which UnicodeDecodeError is too
            return None


cdef class Field:
    cdef str name
    cdef Kind kind
    cdef bint is_repeated, is_choice
    cdef Layout layout


@cython.no_gc
cdef class PlainMessage:
    """Its fields are attributes, for reading only. The methods are protobuf's."""

    cdef Layout layout
    cdef dict values
    cdef bytes data
    cdef int64_t start, stop
    cdef str choice
    cdef readonly bytes undeclared_fields

    def __getattribute__(self, name):
        value = self.values.get(name)
        if value is None:
            value = self.layout.defaults.get(name)
        return PyObject_GenericGetAttr(self, name) if value is None else value

    def WhichOneof(self, name):
        return self.choice

    def SerializeToString(self):
        return self.data[self.start:self.stop]


cdef PlainMessage new_message(Layout layout, bytes data, int64_t start, int64_t stop):
    cdef PlainMessage message = PlainMessage.__new__(PlainMessage)
    message.layout, message.values, message.undeclared_fields = layout, {}, b""
    message.data, message.start, message.stop = data, start, stop
    return message


cdef PlainMessage read_message(
    Layout layout, bytes whole, int64_t at, int64_t stop, bint takes_unknown, int depth, int* left
):
    cdef PlainMessage message = new_message(layout, whole, at, stop)
    cdef const unsigned char* data = whole
    cdef int64_t start = 0, after, tag_end
    cdef uint64_t tag = 0
    cdef Field field
    cdef list items
    left[0] -= 1
    if left[0] < 0 or depth == 0:
        raise ValueError
    while at < stop:
        after = read_field(data, at, stop, &tag, &start)
        tag_end = read_varint(data, at, stop, &tag)
        if after < 0 or tag >> 32 or max(tag_end - at, start - tag_end) > LARGEST_TAG:
            raise ValueError
        field = layout.fields.get(tag >> 3)
        if field is None:
            left[0] -= 1 + len(message.undeclared_fields) // 256  # since each copies the others
            if not takes_unknown or left[0] < 0:
                raise ValueError
            message.undeclared_fields += whole[at:after]
            at = after
            continue
        at, is_packed = after, tag & 7 == DELIMITED and field.kind < STRING and field.is_repeated
        if field.kind == OTHER or not (is_packed or <int>(tag & 7) == wire_type(field.kind)):
            raise ValueError
        if is_packed:
            value = None
        elif field.kind == MESSAGE:
            value = read_message(field.layout, whole, start, after, takes_unknown, depth - 1, left)
        elif field.kind == STRING:
            value = (<const char*>data)[start:after].decode("utf-8")
        elif field.kind == BYTES:
            value = whole[start:after]
        else:
            value = read_number(field.kind, data, &start, after)
        if field.is_repeated:
            items = message.values.get(field.name)
            if items is None:
                items = message.values[field.name] = []
            if not is_packed:
                items.append(value)
            while is_packed and start < after and len(items) <= MOST_NUMBERS:
                items.append(read_number(field.kind, data, &start, after))
            if len(items) > (MOST_NUMBERS if field.kind < STRING else MOST_MESSAGES):
                raise ValueError
        elif field.name in message.values or (field.is_choice and message.choice is not None):
            raise ValueError
        else:
            message.values[field.name] = value
            if field.is_choice:
                message.choice = field.name
    return message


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
