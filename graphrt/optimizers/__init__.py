"""Write, choose and run graph passes; and declare an op of your own to rewrite to."""

import typing as _typing

from graphrt import deferring as _deferring

if _typing.TYPE_CHECKING:
    from graphrt.ir.calls import Call
    from graphrt.ir.declare import ArrayModule, at_least, one_of, op
    from graphrt.ir.dtypes import NUMERIC
    from graphrt.ir.known import Known
    from graphrt.ir.values import Array
    from graphrt.optimizers import pat
    from graphrt.optimizers.base_pass import Pass
    from graphrt.optimizers.driver import optimize
    from graphrt.optimizers.item import Item
    from graphrt.optimizers.observing import Observer
    from graphrt.optimizers.pipeline import Pipeline, default_pipeline
    from graphrt.optimizers.report import Report
    from graphrt.optimizers.rules import Rules, decline, rule
    from graphrt.optimizers.testing import check_pass
else:
    __getattr__, __dir__ = _deferring.attributes(
        globals(),
        {
            "graphrt.ir.calls": "Call",
            "graphrt.ir.declare": "ArrayModule at_least one_of op",
            "graphrt.ir.dtypes": "NUMERIC",
            "graphrt.ir.known": "Known",
            "graphrt.ir.values": "Array",
            "graphrt.optimizers.base_pass": "Pass",
            "graphrt.optimizers.driver": "optimize",
            "graphrt.optimizers.item": "Item",
            "graphrt.optimizers.observing": "Observer",
            "graphrt.optimizers.pat": "",
            "graphrt.optimizers.pipeline": "Pipeline default_pipeline",
            "graphrt.optimizers.report": "Report",
            "graphrt.optimizers.rules": "Rules decline rule",
            "graphrt.optimizers.testing": "check_pass",
        },
    )

__all__ = [
    "NUMERIC",
    "Array",
    "ArrayModule",
    "Call",
    "Item",
    "Known",
    "Observer",
    "Pass",
    "Pipeline",
    "Report",
    "Rules",
    "at_least",
    "check_pass",
    "decline",
    "default_pipeline",
    "one_of",
    "op",
    "optimize",
    "pat",
    "rule",
]
