"""What a pass is."""

from __future__ import annotations

from graphrt.optimizers.item import Item

FUSED_BODY = "_fused"  # a function with this attribute is one kernel, which passes leave alone


class Pass:
    """An edit of graphs. It is made once, run on each graph, and closed when the pipeline ends."""

    name = ""  # the class's own name, unless it sets one
    portable = True  # whether its result is ordinary ops, which can be saved
    exact = True  # False if it may change more than "Optimizing keeps the answer" allows
    in_functions = True  # whether it also runs on the body of each function
    counts_own_rewrites = False  # whether it adds to `item._run.rewrites` itself

    def __init_subclass__(cls) -> None:
        if "name" not in cls.__dict__:
            cls.name = cls.__name__

    def run(self, item: Item) -> bool:
        """Edit `item.graph`, or assign a new graph to it. True if anything changed."""
        raise NotImplementedError("a Pass must define run(self, item)")

    def close(self) -> None:
        """Let go of what `run` acquired."""

    @property
    def _is_built_in(self) -> bool:
        return type(self).__module__.startswith("graphrt.")

    def without(self, *names: str) -> Pass:
        """This pass, less those of its parts that have one of `names`."""
        return self

    def names(self) -> list[str]:
        """The names of this pass and its parts."""
        return [self.name]

    def __repr__(self) -> str:
        return f"<Pass {self.name!r}>"
