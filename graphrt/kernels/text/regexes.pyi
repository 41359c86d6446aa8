from graphrt.kernels.core.base import Kernel

class Matcher(Kernel):
    def __init__(self, program: bytes, tables: bytes, ranges: bytes) -> None: ...

class FullMatch(Matcher): ...

class Replace(Matcher):
    def __init__(
        self, program: bytes, tables: bytes, ranges: bytes, rewrite: bytes, replaces_all: bool
    ) -> None: ...
