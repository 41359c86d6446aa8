from graphrt.kernels.core.base import Kernel

class ParseExamples(Kernel):
    def __init__(self, wanted: bytes, keys: list[bytes], ranks: tuple[int, ...]) -> None: ...

class ParseSequences(ParseExamples):
    def __init__(
        self, wanted: bytes, keys: list[bytes], ranks: tuple[int, ...], lists: ParseExamples
    ) -> None: ...
