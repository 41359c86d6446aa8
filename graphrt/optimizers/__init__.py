"""Write, choose and run graph passes; and declare an op of your own to rewrite to."""

from graphrt.ir.calls import Call
from graphrt.ir.declare import ArrayModule, Op, at_least, one_of, op
from graphrt.ir.dtypes import NUMERIC, DType
from graphrt.ir.known import Known
from graphrt.ir.shape import Shape
from graphrt.ir.values import Array
from graphrt.optimizers import pat
from graphrt.optimizers.catalog import default_pipeline, find_pass, load_passes, pass_names
from graphrt.optimizers.driver import optimize
from graphrt.optimizers.item import Item
from graphrt.optimizers.observing import Observer
from graphrt.optimizers.pipeline import Pass, Pipeline
from graphrt.optimizers.report import Report
from graphrt.optimizers.rules import Rules, decline, rule
from graphrt.optimizers.testing import check_pass

__all__ = [
    "NUMERIC",
    "Array",
    "ArrayModule",
    "Call",
    "DType",
    "Item",
    "Known",
    "Observer",
    "Op",
    "Pass",
    "Pipeline",
    "Report",
    "Rules",
    "Shape",
    "at_least",
    "check_pass",
    "decline",
    "default_pipeline",
    "find_pass",
    "load_passes",
    "one_of",
    "op",
    "optimize",
    "pass_names",
    "pat",
    "rule",
]
