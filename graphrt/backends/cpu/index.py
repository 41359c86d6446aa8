"""The kernels of each family. Written by tools/generate_op_tables.py; do not edit."""

# fmt: off
FAMILIES = {
    "attention":
        "attention ",
    "checks":
        "Assert ",
    "convolutions":
        "chain window ",
    "crosses":
        "RaggedCross SparseCross SparseCrossHashed SparseCrossV2 ",
    "elementwise":
        "Equal NotEqual map ",
    "examples":
        "ParseExample ParseExampleV2 ParseSequenceExampleV2 ParseSingleExample ",
    "gradients":
        "BiasAddGrad BroadcastGradientArgs Conv2DBackpropFilter Conv3DBackpropFilterV2 "
        "DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput FusedBatchNorm "
        "FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 "
        "FusedBatchNormV3 L2Loss SoftmaxCrossEntropyWithLogits "
        "SparseSoftmaxCrossEntropyWithLogits ",
    "images":
        "AdjustHue AdjustSaturation HSVToRGB RGBToHSV resample ",
    "linalg":
        "Cholesky LogMatrixDeterminant Lu MatrixBandPart MatrixDeterminant MatrixDiag "
        "MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 "
        "MatrixInverse MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 MatrixSolve "
        "MatrixTriangularSolve ",
    "lists":
        "EmptyTensorList StackPopV2 StackPushV2 TensorArrayReadV3 TensorArrayWriteV3 "
        "TensorListElementShape TensorListFromTensor TensorListGather TensorListGetItem "
        "TensorListLength TensorListPopBack TensorListPushBack TensorListReserve "
        "TensorListResize TensorListScatterIntoExistingList TensorListSetItem TensorListStack "
        "ZerosLike ",
    "movement":
        "BatchToSpaceND Bitcast BroadcastTo Concat ConcatV2 DepthToSpace EnsureShape ExpandDims "
        "Fill Gather GatherNd GatherV2 LoopCond MirrorPad OneHot Pack Pad PadV2 "
        "PlaceholderWithDefault Range Rank Reshape ReverseV2 Shape ShapeN Size Slice "
        "SpaceToBatchND SpaceToDepth Split SplitV Squeeze StridedSlice StridedSliceGrad "
        "TensorStridedSliceUpdate Tile Transpose Unpack ",
    "pools":
        "AvgPool3DGrad AvgPoolGrad MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 window ",
    "products":
        "contract ",
    "reductions":
        "normalize reduce ",
    "sampling":
        "Multinomial RandomStandardNormal RandomUniform RandomUniformInt StatelessMultinomial "
        "StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg StatelessRandomNormal "
        "StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformInt "
        "StatelessRandomUniformIntV2 StatelessRandomUniformV2 ",
    "scans":
        "Cumprod Cumsum CumulativeLogsumexp ",
    "searching":
        "CTCBeamSearchDecoder CombinedNonMaxSuppression InTopK InTopKV2 LowerBound "
        "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 "
        "NonMaxSuppressionV5 NthElement TopKV2 Unique UniqueV2 UniqueWithCounts "
        "UniqueWithCountsV2 UpperBound Where sort ",
    "segments":
        "segments ",
    "signals":
        "AudioSpectrogram DecodeWav Mfcc fourier ",
    "sparse":
        "Bincount Bucketize DenseBincount RaggedBincount RaggedGather RaggedRange "
        "RaggedTensorToSparse RaggedTensorToTensor SparseBincount SparseConcat "
        "SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul SparseFillEmptyRows "
        "SparseReduceSum SparseReorder SparseReshape SparseSlice SparseToDense ",
    "tables":
        "HashTable HashTableV2 LookupTableFind LookupTableFindV2 LookupTableInsert "
        "LookupTableInsertV2 LookupTableSize LookupTableSizeV2 MutableDenseHashTable "
        "MutableDenseHashTableV2 MutableHashTable MutableHashTableOfTensors "
        "MutableHashTableOfTensorsV2 MutableHashTableV2 ",
    "text":
        "Add AsString DecodeCSV DecodeRaw Equal NotEqual ReduceJoin RegexFullMatch RegexReplace "
        "Select SelectV2 StaticRegexFullMatch StaticRegexReplace StringJoin StringLength "
        "StringLower StringNGrams StringSplit StringSplitV2 StringStrip StringToHashBucket "
        "StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper Substr "
        "UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode Unique UniqueWithCounts "
        "UnsortedSegmentJoin ZerosLike ",
    "updates":
        "ApplyAdagrad ApplyAdagradV2 ApplyAdam ApplyGradientDescent ApplyMomentum ApplyRMSProp "
        "ResourceApplyAdagrad ResourceApplyAdagradV2 ResourceApplyAdam "
        "ResourceApplyGradientDescent ResourceApplyKerasMomentum ResourceApplyMomentum "
        "ResourceApplyRMSProp ResourceGather ResourceScatterAdd ResourceScatterSub "
        "ResourceScatterUpdate ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2 "
        "ResourceSparseApplyKerasMomentum ResourceSparseApplyMomentum "
        "ResourceSparseApplyRMSProp ScatterAdd ScatterSub ScatterUpdate SparseApplyAdagrad "
        "SparseApplyAdagradV2 SparseApplyMomentum SparseApplyRMSProp ",
    "variables":
        "Assign AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp AssignVariableOp "
        "ReadVariableOp VariableShape ",
    "warping":
        "ImageProjectiveTransformV2 ImageProjectiveTransformV3 ",
}
