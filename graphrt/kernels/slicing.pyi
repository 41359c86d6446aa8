from graphrt.kernels.copying import Mover

class Slice(Mover): ...
class Split(Mover): ...
class Concat(Mover): ...

class StridedSlice(Mover):
    def __init__(
        self,
        begin_mask: int,
        end_mask: int,
        ellipsis_mask: int,
        new_axis_mask: int,
        shrink_axis_mask: int,
    ) -> None: ...

class Unpack(Mover):
    def __init__(self, axis: int) -> None: ...

class Pack(Mover):
    def __init__(self, axis: int) -> None: ...
