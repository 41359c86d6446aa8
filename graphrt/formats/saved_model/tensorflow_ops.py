"""Where TensorFlow 2.22.1 on a CPU takes less than graphrt does.

Written by tools/generate_tensorflow_dtypes.py.
"""

# Ops by what their kernels take, which for some is nothing. Commas part the kernels, and each
# type attribute has a bit for the number of each dtype.
# fmt: off
KERNELS = {
    "":
    "BoostedTreesBucketize BoostedTreesCreateEnsemble "
    "BoostedTreesCreateQuantileStreamResource BoostedTreesDeserializeEnsemble "
    "BoostedTreesEnsembleResourceHandleOp BoostedTreesGetEnsembleStates BoostedTreesPredict "
    "BoostedTreesQuantileStreamResourceDeserialize "
    "BoostedTreesQuantileStreamResourceGetBucketBoundaries "
    "BoostedTreesQuantileStreamResourceHandleOp BoostedTreesSerializeEnsemble CTCLossV2 "
    "Conv2DBackpropFilterV2 Conv2DBackpropInputV2 IsBoostedTreesEnsembleInitialized "
    "IsBoostedTreesQuantileStreamResourceInitialized QuantizedReluX SegmentMaxV2 SegmentMinV2 "
    "SegmentProdV2 SegmentSumV2 SparseMatrixAdd SparseMatrixMul SparseMatrixSoftmax "
    "SparseMatrixZeros XlaSetBound XlaSetDynamicDimensionSize _Fused _IsOutdated _Lapack "
    "_RecursiveCall _WriteToConstant",
    "DstT=100000 SrcT=100000, DstT=200000 SrcT=200000, DstT=3cfff7e SrcT=3084006, DstT=80 "
    "SrcT=80, DstT=cfff7e SrcT=c7bf78":
    "Cast",
    "T1=1000 T2=1000 Toutput=2000": "QuantizedAdd QuantizedMatMul QuantizedMul",
    "T1=1000 T2=1000 out_type=2000, T1=800 T2=800 out_type=2000": "QuantizedBiasAdd",
    "T=100 Tout=2, T=40000 Tout=4": "Angle Imag Real",
    "T=1000": "QuantizedInstanceNorm",
    "T=1800": "QuantizedAvgPool QuantizedMaxPool",
    "T=2": "AdjustContrastv2 AdjustHue AdjustSaturation",
    "T=2 TInput=2, T=4000 TInput=4000": "MaxPool3DGrad",
    "T=2 Tout=100, T=4 Tout=40000": "Complex",
    "T=20c output_dtype=4, T=4000 output_dtype=4000, T=62 output_dtype=2, T=80000 "
    "output_dtype=80000":
    "IsotonicRegression",
    "T=20e": "Mod RaggedRange TruncateMod",
    "T=3000": "QuantizedConcat QuantizedReshape",
    "T=3ce7ffe": "Slice",
    "T=3cffffe": "Concat ConcatV2",
    "T=3fe47fe": "BroadcastTo ConjugateTranspose Transpose Unpack",
    "T=3fe57fe": "Split SplitV",
    "T=3fe7ffe":
    "ResourceStridedSliceAssign StridedSlice StridedSliceAssign StridedSliceGrad "
    "TensorStridedSliceUpdate",
    "T=4002": "AvgPool3D AvgPool3DGrad MaxPool3D MaxPool3DGradGrad",
    "T=40106":
    "BandedTriangularSolve Cholesky LogMatrixDeterminant Lu MatrixDeterminant "
    "MatrixExponential MatrixSolve MatrixSolveLs MatrixSquareRoot MatrixTriangularSolve "
    "SelfAdjointEigV2 SparseMatrixMatMul Svd",
    "T=4036e": "SparseAdd SparseAddGrad",
    "T=4102": "XlaEinsum",
    "T=6":
    "ApplyProximalAdagrad ApplyProximalGradientDescent ApproximateEqual Dawsn Erfinv Expint "
    "FresnelCos FresnelSin Igamma Igammac LinSpace Ndtri QuantizeAndDequantize "
    "QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 "
    "QuantizeAndDequantizeV4Grad ResourceApplyProximalAdagrad "
    "ResourceApplyProximalGradientDescent ResourceSparseApplyProximalAdagrad "
    "ResourceSparseApplyProximalGradientDescent Rint SparseApplyProximalAdagrad "
    "SparseApplyProximalGradientDescent Spence",
    "T=80002": "LRN LRNGrad",
    "T=80006":
    "ApplyAdaMax BatchNormWithGlobalNormalization BesselI0 BesselI0e BesselI1 BesselI1e "
    "BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Digamma Lgamma "
    "ResourceApplyAdaMax StatefulRandomBinomial",
    "T=80006 Tseed=208": "StatelessRandomBinomial",
    "T=84006":
    "ApplyFtrl ApplyFtrlV2 Multinomial ResourceApplyAdamWithAmsgrad ResourceApplyFtrl "
    "ResourceApplyFtrlV2 ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 SparseApplyFtrl "
    "SparseApplyFtrlV2",
    "T=84006 Tseed=208": "StatelessMultinomial",
    "T=8420e": "Round ScatterMax ScatterMin",
    "T=a027e": "CropAndResize CropAndResizeGradBoxes",
    "T=c0106":
    "MatrixInverse Qr ResourceSparseApplyCenteredRMSProp ResourceSparseApplyRMSProp "
    "SparseApplyCenteredRMSProp SparseApplyRMSProp",
    "T=c030e": "Diag DiagPart",
    "T=c4106":
    "ApplyAdadelta ApplyAdagrad ApplyAdagradV2 ApplyAdam ApplyCenteredRMSProp "
    "ApplyGradientDescent ApplyMomentum ApplyRMSProp Inv RealDiv Reciprocal "
    "ResourceApplyAdadelta ResourceApplyAdagrad ResourceApplyAdagradV2 ResourceApplyAdam "
    "ResourceApplyCenteredRMSProp ResourceApplyGradientDescent ResourceApplyKerasMomentum "
    "ResourceApplyMomentum ResourceApplyRMSProp ResourceSparseApplyAdadelta "
    "ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2 ResourceSparseApplyKerasMomentum "
    "ResourceSparseApplyMomentum SparseApplyAdadelta SparseApplyAdagrad SparseApplyAdagradV2 "
    "SparseApplyMomentum",
    "T=c410e": "SparseTensorDenseMatMul",
    "T=c430e": "BatchMatMul Einsum MatMul",
    "T=c432e": "BatchMatMulV2",
    "T=c43fe": "Add",
    "T=ca427e":
    "BatchToSpace BatchToSpaceND LowerBound ResourceScatterNdMax ResourceScatterNdMin "
    "ScatterNdMax ScatterNdMin SpaceToBatch SpaceToBatchND SparseDenseCwiseAdd "
    "SparseDenseCwiseDiv SparseDenseCwiseMul TensorScatterMax TensorScatterMin TruncateDiv "
    "UpperBound",
    "T=ca42fe": "ListDiff",
    "T=ca46fe": "Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2",
    "T=ce437e":
    "AccumulateNV2 BatchMatrixBandPart ExtractImagePatches MirrorPadGrad "
    "RaggedFillEmptyRowsGrad SparseFillEmptyRowsGrad TensorScatterAdd TensorScatterSub",
    "T=ce477e":
    "BatchMatrixDiag BatchMatrixDiagPart BatchMatrixSetDiag MatrixBandPart MatrixDiag "
    "MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag "
    "MatrixSetDiagV2 MatrixSetDiagV3 ResourceScatterNdAdd ResourceScatterNdSub Snapshot",
    "T=ce47fe":
    "EditDistance ParallelConcat ResourceScatterNdUpdate ReverseSequence ScatterNdUpdate",
    "T=ce47fe Tindices=208": "ScatterNd TensorScatterUpdate",
    "T=ce7ffe": "MirrorPad Pad PadV2",
    "T=cfdffe": "SparseToDense",
    "T=cffb7e": "XlaSelectAndScatter",
    "T=cfff7e": "XlaGather XlaReduce XlaReduceWindow XlaScatter XlaVariadicReduce",
    "T=cffffe": "Equal NotEqual RaggedTensorToTensor",
    "T=e437e": "ClipByValue",
    "T=ee47fe": "ZerosLike",
    "T=ee7ffe": "DynamicStitch ParallelDynamicStitch",
    "T=fe47fe":
    "AddManySparseToTensorsMap DepthToSpace DynamicPartition NextIteration OneHot "
    "RaggedFillEmptyRows RandomShuffle RefSelect Roll ScatterUpdate Select SelectV2 "
    "SerializeManySparse SerializeTensor SparseConcat SparseFillEmptyRows SparseReorder "
    "SparseSlice SparseSplit StatelessShuffle TensorArrayScatter TensorArrayScatterV2 "
    "TensorArrayScatterV3 TensorArraySplit TensorArraySplitV2 TensorArraySplitV3 "
    "TensorArrayUnpack TensorArrayWrite TensorArrayWriteV2 TensorArrayWriteV3",
    "T=fe4ffe": "SpaceToDepth",
    "T=fe7ffe": "RefSwitch Switch _SwitchN",
    "T=ff7ffe": "Assign",
    "T=fffffe": "Fill",
    "Ta=100 Tb=100 Tout=100, Ta=2 Tb=2 Tout=2, Ta=20 Tb=20 Tout=20, Ta=200 Tb=200 Tout=200, "
    "Ta=4 Tb=4 Tout=4, Ta=4000 Tb=50 Tout=4000, Ta=40000 Tb=40000 Tout=40000, Ta=4050 Tb=4000"
    " Tout=4000, Ta=50 Tb=50 Tout=8, Ta=8 Tb=8 Tout=8":
    "BatchMatMulV3",
    "Targmax=200": "MaxPoolGradWithArgmax",
    "Tfilter=1800 Tinput=1000 out_type=2000": "QuantizedConv2D",
    "Tidx=208 output_type=208": "ArgMin",
    "Tidx=8420e": "Range",
    "Tindices=208": "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd",
    "Tinput=1000 out_type=1000, Tinput=2000 out_type=2000": "QuantizedRelu QuantizedRelu6",
    "Tinput=1000 out_type=2000": "QuantizedBatchNormWithGlobalNormalization",
    "Tinput=2000": "RequantizationRange",
    "Tinput=2000 out_type=1000": "QuantizeDownAndShrinkRange",
    "Tinput=2000 out_type=1800": "Requantize",
    "Tout=800": "UniformRequantize",
    "Tparams=3fe7ffe": "GatherNd",
    "Tseed=208":
    "StatelessParameterizedTruncatedNormal StatelessRandomGammaV2 StatelessRandomNormal "
    "StatelessRandomPoisson StatelessRandomUniform StatelessRandomUniformInt "
    "StatelessTruncatedNormal",
    "Tvalues=cffffe": "RaggedGather RaggedTensorFromVariant RaggedTensorToVariant",
    "U=2": "FusedBatchNormV3",
    "dtype=208": "StatefulUniformInt StatelessRandomUniformIntV2",
    "dtype=3fe7ffe": "AssignVariableOp",
    "dtype=80006": "ParameterizedTruncatedNormal",
    "dtype=c00258": "XlaRngBitGenerator",
    "dtype=ca427e": "ResourceScatterMax ResourceScatterMin",
    "dtype=ce47fe": "Empty",
    "dtype=ce7ffe": "TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3",
    "dtype=ee47fe": "ResourceScatterUpdate",
    "dtype=ee7ffe": "TensorArrayGather TensorArrayGatherV2 TensorArrayGatherV3 TensorArrayPack",
    "dtype=fe47fe":
    "ResourceGatherNd TakeManySparseFromTensorsMap TensorArrayRead TensorArrayReadV2 "
    "TensorArrayReadV3",
    "dtype=fe7ffe": "ResourceGather",
    "element_dtype=effffe":
    "TensorListConcat TensorListConcatV2 TensorListFromTensor TensorListGather "
    "TensorListGetItem TensorListPopBack TensorListPushBackBatch TensorListScatter "
    "TensorListScatterIntoExistingList TensorListScatterV2 TensorListSplit TensorListStack",
    "key_dtype=200 value_dtype=200000, key_dtype=280 value_dtype=600, key_dtype=288 "
    "value_dtype=e, key_dtype=80 value_dtype=100000":
    "AnonymousMutableDenseHashTable MutableDenseHashTable MutableDenseHashTableV2",
    "key_dtype=200 value_dtype=200080, key_dtype=280 value_dtype=200, key_dtype=288 "
    "value_dtype=e, key_dtype=80 value_dtype=400":
    "AnonymousMutableHashTable MutableHashTable MutableHashTableV2",
    "key_dtype=200 value_dtype=80, key_dtype=280 value_dtype=200, key_dtype=288 "
    "value_dtype=e, key_dtype=80 value_dtype=400":
    "AnonymousMutableHashTableOfTensors MutableHashTableOfTensors MutableHashTableOfTensorsV2",
    "key_dtype=280 value_dtype=200, key_dtype=288 value_dtype=8e, key_dtype=80 "
    "value_dtype=400":
    "AnonymousHashTable HashTable HashTableV2",
    "out_type=2427e": "DecodePaddedRaw",
}
# fmt: on

LACKING_ATTRS = {"XlaIf": "output_shapes", "XlaWhile": "output_shapes parallel_iterations"}
RETIRED = """
BatchCholesky BatchCholeskyGrad BatchMatrixBandPart BatchMatrixDeterminant BatchMatrixDiag
BatchMatrixDiagPart BatchMatrixInverse BatchMatrixSetDiag BatchMatrixSolve BatchMatrixSolveLs
BatchMatrixTriangularSolve BatchNormWithGlobalNormalization BatchSelfAdjointEig
BatchSelfAdjointEigV2 BatchSvd MatrixExponential PlaceholderV2 QuantizeAndDequantize RandomPoisson
SelfAdjointEig TensorArray TensorArrayClose TensorArrayCloseV2 TensorArrayConcat TensorArrayGather
TensorArrayGatherV2 TensorArrayGrad TensorArrayGradV2 TensorArrayPack TensorArrayRead
TensorArrayReadV2 TensorArrayScatter TensorArrayScatterV2 TensorArraySize TensorArraySizeV2
TensorArraySplit TensorArraySplitV2 TensorArrayUnpack TensorArrayV2 TensorArrayWrite
TensorArrayWriteV2 TopK
"""
