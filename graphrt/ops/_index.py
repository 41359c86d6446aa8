"""The op types of each module. Written by tools/generate_op_tables.py; do not edit."""

# fmt: off
FAMILIES = {
    "activations":
        "Elu EluGrad InvGrad LeakyRelu LeakyReluGrad ReciprocalGrad Relu Relu6 Relu6Grad "
        "ReluGrad RsqrtGrad Selu SeluGrad Sigmoid SigmoidGrad Softplus SoftplusGrad Softsign "
        "SoftsignGrad SqrtGrad TanhGrad ",
    "audio":
        "AudioSpectrogram DecodeWav EncodeWav Mfcc ",
    "basic":
        "Const Identity IdentityN NoOp Placeholder PlaceholderV2 PlaceholderWithDefault "
        "PreventGradient Snapshot StopGradient ",
    "binary":
        "Add AddV2 Atan2 Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan "
        "NextAfter Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py "
        "Xlogy ",
    "bitwise":
        "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift PopulationCount RightShift ",
    "blocks":
        "BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatch SpaceToBatchND SpaceToDepth ",
    "casts":
        "Cast ",
    "checkpoint_io":
        "MergeV2Checkpoints RestoreV2 SaveV2 ShardedFilename ShardedFilespec ",
    "color":
        "AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV ",
    "communication":
        "CollectiveBcastRecvV2 CollectiveBcastSendV2 CollectiveGatherV2 CollectiveReduceV2 Recv "
        "Send ",
    "complex_numbers":
        "Angle Complex ComplexAbs Conj Imag Real ",
    "control_flow":
        "Assert Case FakeParam If PartitionedCall StatefulPartitionedCall StatelessCase "
        "StatelessIf StatelessWhile ToBool While ",
    "convolution":
        "Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 "
        "Conv3DBackpropInputV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter "
        "DepthwiseConv2dNativeBackpropInput ",
    "ctc":
        "CTCGreedyDecoder ",
    "dataflow":
        "ControlTrigger Enter Exit LoopCond Merge NextIteration RefEnter RefExit RefMerge "
        "RefNextIteration RefSwitch Switch _IsOutdated _SwitchN ",
    "detection":
        "CombinedNonMaxSuppression NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 "
        "NonMaxSuppressionV4 NonMaxSuppressionV5 ",
    "diagonals":
        "Diag DiagPart MatrixBandPart MatrixDiag MatrixDiagPart MatrixDiagPartV2 "
        "MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 "
        "MatrixSetDiagV3 ",
    "encodings":
        "AsString DecodeBase64 DecodeRaw EncodeBase64 StringToNumber UnicodeDecode "
        "UnicodeEncode ",
    "fake_quant":
        "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars "
        "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel "
        "FakeQuantWithMinMaxVarsPerChannelGradient ",
    "fft":
        "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D ",
    "filling":
        "BroadcastTo Empty Fill OneHot OnesLike Tile ZerosLike ",
    "formatting":
        "StringFormat ",
    "fused":
        "_Fused ",
    "gathering":
        "Gather GatherNd GatherV2 ",
    "histograms":
        "Bincount Bucketize DenseBincount HistogramFixedWidth RaggedBincount SparseBincount ",
    "joining":
        "Concat ConcatOffset ConcatV2 Pack Split SplitV Unpack ",
    "linalg":
        "Cholesky LogMatrixDeterminant Lu MatrixDeterminant MatrixInverse MatrixSolve "
        "MatrixSolveLs MatrixSquareRoot MatrixTriangularSolve Qr SelfAdjointEigV2 Svd ",
    "list_reads":
        "TensorListConcat TensorListConcatV2 TensorListElementShape TensorListGather "
        "TensorListGetItem TensorListLength TensorListPopBack TensorListStack ",
    "lists":
        "EmptyTensorList TensorListConcatLists TensorListFromTensor TensorListPushBack "
        "TensorListReserve TensorListResize TensorListScatter TensorListScatterIntoExistingList "
        "TensorListScatterV2 TensorListSetItem TensorListSplit ",
    "local_response":
        "LRN LRNGrad ",
    "logic":
        "ApproximateEqual ClipByValue Equal Greater GreaterEqual IsFinite IsInf IsNan Less "
        "LessEqual LogicalAnd LogicalNot LogicalOr NotEqual Select SelectV2 ",
    "normalization":
        "BatchNormWithGlobalNormalization FusedBatchNorm FusedBatchNormGrad "
        "FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 ",
    "numeric_checks":
        "CheckNumerics CheckNumericsV2 ",
    "optionals":
        "OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone ",
    "padding":
        "MirrorPad MirrorPadGrad Pad PadV2 ",
    "parsing":
        "ParseExample ParseExampleV2 ParseSingleExample ",
    "patches":
        "Dilation2D ExtractImagePatches ExtractVolumePatches ",
    "pooling":
        "AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax ",
    "pooling_grads":
        "AvgPool3DGrad AvgPoolGrad MaxPool3DGrad MaxPool3DGradGrad MaxPoolGrad MaxPoolGradGrad "
        "MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolGradWithArgmax ",
    "printing":
        "Print PrintV2 ",
    "products":
        "BatchMatMul BatchMatMulV2 BatchMatMulV3 Cross Einsum MatMul ",
    "ragged":
        "RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor ",
    "ragged_variants":
        "RaggedTensorFromVariant RaggedTensorToVariant ",
    "ranges":
        "LinSpace Range ",
    "reductions":
        "All Any ArgMax ArgMin EuclideanNorm L2Loss Max Mean Min Prod Sum ",
    "regexes":
        "RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace ",
    "reordering":
        "ConjugateTranspose InvertPermutation Reverse ReverseSequence ReverseV2 Roll Transpose ",
    "resize":
        "CropAndResize ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear "
        "ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate ",
    "sampling":
        "Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt "
        "RngReadAndSkip StatelessMultinomial StatelessRandomGetAlg StatelessRandomGetKeyCounter "
        "StatelessRandomGetKeyCounterAlg StatelessRandomNormal StatelessRandomNormalV2 "
        "StatelessRandomUniform StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 "
        "StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformV2 "
        "StatelessShuffle StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal ",
    "scans":
        "Cumprod Cumsum CumulativeLogsumexp ",
    "scattering":
        "DynamicPartition DynamicStitch InplaceAdd InplaceSub InplaceUpdate "
        "ParallelDynamicStitch ScatterNd ScatterNdNonAliasingAdd TensorScatterAdd "
        "TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate ",
    "searching":
        "InTopK InTopKV2 LowerBound NthElement TopK TopKV2 UpperBound Where ",
    "segments":
        "SegmentMax SegmentMaxV2 SegmentMean SegmentMin SegmentMinV2 SegmentProd SegmentProdV2 "
        "SegmentSum SegmentSumV2 SparseSegmentMean SparseSegmentMeanGrad "
        "SparseSegmentMeanGradV2 SparseSegmentMeanWithNumSegments SparseSegmentSqrtN "
        "SparseSegmentSqrtNGrad SparseSegmentSqrtNGradV2 SparseSegmentSqrtNWithNumSegments "
        "SparseSegmentSum SparseSegmentSumGrad SparseSegmentSumGradV2 "
        "SparseSegmentSumWithNumSegments UnsortedSegmentMax UnsortedSegmentMin "
        "UnsortedSegmentProd UnsortedSegmentSum ",
    "sets":
        "ListDiff Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2 UnravelIndex ",
    "shapes":
        "Bitcast BroadcastArgs BroadcastGradientArgs EnsureShape ExpandDims Rank Reshape Shape "
        "ShapeN Size Squeeze ",
    "slices":
        "Slice StridedSlice StridedSliceGrad TensorStridedSliceUpdate ",
    "softmax":
        "LogSoftmax Softmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits ",
    "sparse":
        "SparseFillEmptyRows SparseReorder SparseReshape SparseTensorDenseMatMul SparseToDense ",
    "sparse_math":
        "SparseAdd SparseConcat SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul "
        "SparseReduceMax SparseReduceSum SparseSlice SparseTensorDenseAdd ",
    "special":
        "BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 "
        "BesselK1e BesselY0 BesselY1 Betainc Dawsn Digamma Erfinv FresnelCos FresnelSin Igamma "
        "Igammac Lgamma Ndtri Polygamma Spence Zeta ",
    "strings":
        "ReduceJoin StringJoin StringLength StringLower StringStrip StringToHashBucket "
        "StringToHashBucketFast StringToHashBucketStrong StringUpper Substr ",
    "summaries":
        "HistogramSummary MergeSummary ScalarSummary ",
    "sums":
        "AccumulateNV2 AddN BiasAdd BiasAddGrad BiasAddV1 ",
    "tables":
        "HashTable HashTableV2 InitializeTable InitializeTableFromTextFile "
        "InitializeTableFromTextFileV2 InitializeTableV2 LookupTableExport LookupTableExportV2 "
        "LookupTableFind LookupTableFindV2 LookupTableImport LookupTableImportV2 "
        "LookupTableInsert LookupTableInsertV2 LookupTableRemoveV2 LookupTableSize "
        "LookupTableSizeV2 MutableDenseHashTableV2 MutableHashTable MutableHashTableOfTensors "
        "MutableHashTableOfTensorsV2 MutableHashTableV2 ",
    "tensor_arrays":
        "StackCloseV2 StackPopV2 StackPushV2 StackV2 TensorArrayCloseV3 TensorArrayConcatV3 "
        "TensorArrayGatherV3 TensorArrayGradV3 TensorArrayGradWithShape TensorArrayReadV3 "
        "TensorArrayScatterV3 TensorArraySizeV3 TensorArraySplitV3 TensorArrayV3 "
        "TensorArrayWriteV3 ",
    "tokens":
        "StringNGrams StringSplit StringSplitV2 ",
    "training":
        "ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradV2 ApplyAdam ApplyCenteredRMSProp "
        "ApplyFtrl ApplyFtrlV2 ApplyGradientDescent ApplyMomentum ApplyProximalAdagrad "
        "ApplyProximalGradientDescent ApplyRMSProp ResourceApplyAdaMax ResourceApplyAdadelta "
        "ResourceApplyAdagrad ResourceApplyAdagradV2 ResourceApplyAdam "
        "ResourceApplyAdamWithAmsgrad ResourceApplyCenteredRMSProp ResourceApplyFtrl "
        "ResourceApplyFtrlV2 ResourceApplyGradientDescent ResourceApplyKerasMomentum "
        "ResourceApplyMomentum ResourceApplyProximalAdagrad "
        "ResourceApplyProximalGradientDescent ResourceApplyRMSProp ResourceSparseApplyAdadelta "
        "ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2 "
        "ResourceSparseApplyCenteredRMSProp ResourceSparseApplyFtrl ResourceSparseApplyFtrlV2 "
        "ResourceSparseApplyKerasMomentum ResourceSparseApplyMomentum "
        "ResourceSparseApplyProximalAdagrad ResourceSparseApplyProximalGradientDescent "
        "ResourceSparseApplyRMSProp SparseApplyAdadelta SparseApplyAdagrad SparseApplyAdagradV2 "
        "SparseApplyCenteredRMSProp SparseApplyFtrl SparseApplyFtrlV2 SparseApplyMomentum "
        "SparseApplyProximalAdagrad SparseApplyProximalGradientDescent SparseApplyRMSProp ",
    "unary":
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv Log "
        "Log1p Neg Reciprocal Rint Round Rsqrt Sign Sin Sinh Sqrt Square Tan Tanh ",
    "variable_parts":
        "CountUpTo ResourceCountUpTo ResourceGather ResourceGatherNd ResourceScatterAdd "
        "ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul "
        "ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub "
        "ResourceScatterNdUpdate ResourceScatterSub ResourceScatterUpdate "
        "ResourceStridedSliceAssign ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul "
        "ScatterNdAdd ScatterNdMax ScatterNdMin ScatterNdSub ScatterNdUpdate ScatterSub "
        "ScatterUpdate StridedSliceAssign ",
    "variables":
        "Assign AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp AssignVariableOp "
        "DestroyResourceOp DisableCopyOnRead IsVariableInitialized ReadVariableOp RefIdentity "
        "VarHandleOp VarIsInitializedOp Variable VariableShape VariableV2 ",
}
