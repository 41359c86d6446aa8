"""Names for the sets of op types that are treated alike."""

from __future__ import annotations

WHILE = ("While", "StatelessWhile")
IF = ("If", "StatelessIf")
CASE = ("Case", "StatelessCase")
CALL = ("PartitionedCall", "StatefulPartitionedCall")

VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})

ADD = ("Add", "AddV2")
DIVIDE = ("Div", "RealDiv")
BATCH_MATMUL = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
MATMUL = ("MatMul", *BATCH_MATMUL)
BATCH_NORM = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
CONVOLUTION = ("Conv2D", "DepthwiseConv2dNative")
PAD = ("MirrorPad", "Pad", "PadV2")
REDUCTION = ("Sum", "Prod", "Mean", "Max", "Min", "All", "Any")
RESHAPE = ("ExpandDims", "Reshape", "Squeeze")

UNARY = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh Cast Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite
    IsInf IsNan LeakyRelu Log Log1p LogicalNot Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu
    Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Tan Tanh""".split()  # noqa: SIM905
)
BINARY = frozenset(
    """Add AddV2 Atan2 Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual
    LogicalAnd LogicalOr Maximum Minimum Mul MulNoNan NotEqual Pow RealDiv SquaredDifference
    Sub""".split()  # noqa: SIM905
)
