"""The op types of each module. Written by tools/generate_op_tables.py; do not edit."""

# fmt: off
MODULES = {
    "arrays.blocks":
        "BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatch SpaceToBatchND SpaceToDepth ",
    "arrays.diagonals":
        "Diag DiagPart MatrixBandPart MatrixDiag MatrixDiagPart MatrixDiagPartV2 "
        "MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixSetDiag MatrixSetDiagV2 "
        "MatrixSetDiagV3 ",
    "arrays.filling":
        "BroadcastTo Empty Fill OneHot OnesLike Tile ZerosLike ",
    "arrays.gathering":
        "Gather GatherNd GatherV2 ",
    "arrays.joining":
        "Concat ConcatOffset ConcatV2 Pack Split SplitV Unpack ",
    "arrays.padding":
        "MirrorPad MirrorPadGrad Pad PadV2 ",
    "arrays.ranges":
        "LinSpace Range ",
    "arrays.rare":
        "NearestNeighbors ParallelConcat ",
    "arrays.reordering":
        "ConjugateTranspose InvertPermutation Reverse ReverseSequence ReverseV2 Roll Transpose ",
    "arrays.scattering":
        "DynamicPartition DynamicStitch InplaceAdd InplaceSub InplaceUpdate "
        "ParallelDynamicStitch ScatterNd ScatterNdNonAliasingAdd TensorScatterAdd "
        "TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate ",
    "arrays.shapes":
        "Bitcast BroadcastArgs BroadcastGradientArgs EnsureShape ExpandDims Rank Reshape Shape "
        "ShapeN Size Squeeze ",
    "arrays.slices":
        "Slice StridedSlice StridedSliceGrad TensorStridedSliceUpdate ",
    "control.basic":
        "Const DeepCopy GuaranteeConst Identity IdentityN NoOp Placeholder PlaceholderV2 "
        "PlaceholderWithDefault PreventGradient Snapshot StopGradient ",
    "control.calls":
        "Batch BatchFunction DeviceIndex For MapDefun RemoteCall SymbolicGradient Unbatch ",
    "control.communication":
        "CollectiveBcastRecvV2 CollectiveBcastSendV2 CollectiveGatherV2 CollectiveReduceV2 Recv "
        "Send ",
    "control.control_flow":
        "Assert Case FakeParam If PartitionedCall StatefulPartitionedCall StatelessCase "
        "StatelessIf StatelessWhile ToBool While ",
    "control.dataflow":
        "ControlTrigger Enter Exit LoopCond Merge NextIteration RefEnter RefExit RefMerge "
        "RefNextIteration RefSwitch Switch _IsOutdated _SwitchN ",
    "control.fused":
        "_Fused ",
    "control.list_reads":
        "TensorListConcat TensorListConcatV2 TensorListElementShape TensorListGather "
        "TensorListGetItem TensorListLength TensorListPopBack TensorListStack ",
    "control.lists":
        "EmptyTensorList TensorListConcatLists TensorListFromTensor TensorListPushBack "
        "TensorListPushBackBatch TensorListReserve TensorListResize TensorListScatter "
        "TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem "
        "TensorListSplit ",
    "control.maps":
        "EmptyTensorMap TensorMapErase TensorMapHasKey TensorMapInsert TensorMapLookup "
        "TensorMapSize TensorMapStackKeys ",
    "control.nested":
        "_RecursiveCall ",
    "control.old_arrays":
        "Stack StackClose StackPop StackPush TensorArray TensorArrayClose TensorArrayCloseV2 "
        "TensorArrayConcat TensorArrayConcatV2 TensorArrayGather TensorArrayGatherV2 "
        "TensorArrayGrad TensorArrayGradV2 TensorArrayPack TensorArrayRead TensorArrayReadV2 "
        "TensorArrayScatter TensorArrayScatterV2 TensorArraySize TensorArraySizeV2 "
        "TensorArraySplit TensorArraySplitV2 TensorArrayUnpack TensorArrayV2 TensorArrayWrite "
        "TensorArrayWriteV2 ",
    "control.optionals":
        "CompositeTensorVariantFromComponents CompositeTensorVariantToComponents "
        "OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone ",
    "control.tensor_arrays":
        "StackCloseV2 StackPopV2 StackPushV2 StackV2 TensorArrayCloseV3 TensorArrayConcatV3 "
        "TensorArrayGatherV3 TensorArrayGradV3 TensorArrayGradWithShape TensorArrayReadV3 "
        "TensorArrayScatterV3 TensorArraySizeV3 TensorArraySplitV3 TensorArrayV3 "
        "TensorArrayWriteV3 ",
    "data.dataset_functions":
        "FilterDataset FlatMapDataset MapDataset ParallelMapDataset ParallelMapDatasetV2 "
        "ReduceDataset ScanDataset TakeWhileDataset ",
    "data.datasets":
        "AssertCardinalityDataset BatchDataset BatchDatasetV2 ConcatenateDataset "
        "FinalizeDataset MaxIntraOpParallelismDataset ModelDataset OptimizeDataset "
        "OptimizeDatasetV2 OptionsDataset PaddedBatchDataset PaddedBatchDatasetV2 "
        "ParallelBatchDataset PrefetchDataset PrivateThreadPoolDataset RangeDataset "
        "RepeatDataset RewriteDataset SkipDataset TakeDataset TensorDataset TensorSliceDataset "
        "TextLineDataset UnbatchDataset ZipDataset ",
    "data.iterators":
        "AnonymousIterator AnonymousIteratorV2 AnonymousIteratorV3 DatasetCardinality "
        "DatasetToSingleElement DeleteIterator InitializeTableFromDataset IteratorGetNext "
        "IteratorGetNextAsOptional IteratorGetNextSync MakeIterator ",
    "elementwise.activations":
        "Elu EluGrad InvGrad LeakyRelu LeakyReluGrad ReciprocalGrad Relu Relu6 Relu6Grad "
        "ReluGrad RsqrtGrad Selu SeluGrad Sigmoid SigmoidGrad Softplus SoftplusGrad Softsign "
        "SoftsignGrad SqrtGrad TanhGrad ",
    "elementwise.binary":
        "Add AddV2 Atan2 Div DivNoNan FloorDiv FloorMod Maximum Minimum Mod Mul MulNoNan "
        "NextAfter Pow RealDiv SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py "
        "Xlogy ",
    "elementwise.bitwise":
        "BitwiseAnd BitwiseOr BitwiseXor Invert LeftShift PopulationCount RightShift ",
    "elementwise.casts":
        "Cast ",
    "elementwise.complex_numbers":
        "Angle Complex ComplexAbs Conj Imag Real ",
    "elementwise.fake_quant":
        "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars "
        "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannel "
        "FakeQuantWithMinMaxVarsPerChannelGradient ",
    "elementwise.logic":
        "ApproximateEqual ClipByValue Equal Greater GreaterEqual IsFinite IsInf IsNan Less "
        "LessEqual LogicalAnd LogicalNot LogicalOr NotEqual Select SelectV2 ",
    "elementwise.special":
        "BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1 "
        "BesselK1e BesselY0 BesselY1 Betainc Dawsn Digamma Erfinv Expint FresnelCos FresnelSin "
        "Igamma IgammaGradA Igammac Lgamma Ndtri Polygamma RandomGammaGrad Spence Zeta ",
    "elementwise.sums":
        "AccumulateNV2 AddN BiasAdd BiasAddGrad BiasAddV1 ",
    "elementwise.unary":
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv Log "
        "Log1p Neg Reciprocal Rint Round Rsqrt Sign Sin Sinh Sqrt Square Tan Tanh ",
    "linalg.banded":
        "BandedTriangularSolve TridiagonalMatMul TridiagonalSolve ",
    "linalg.decompositions":
        "Cholesky LogMatrixDeterminant Lu MatrixDeterminant MatrixInverse MatrixSolve "
        "MatrixSolveLs MatrixSquareRoot MatrixTriangularSolve Qr SelfAdjointEigV2 Svd ",
    "linalg.matrix_functions":
        "Eig MatrixExponential MatrixLogarithm ",
    "linalg.old_names":
        "BatchCholesky BatchCholeskyGrad BatchMatrixBandPart BatchMatrixDeterminant "
        "BatchMatrixDiag BatchMatrixDiagPart BatchMatrixInverse BatchMatrixSetDiag "
        "BatchMatrixSolve BatchMatrixSolveLs BatchMatrixTriangularSolve BatchSelfAdjointEig "
        "BatchSelfAdjointEigV2 BatchSvd CholeskyGrad SelfAdjointEig ",
    "linalg.products":
        "BatchMatMul BatchMatMulV2 BatchMatMulV3 Cross Einsum MatMul ",
    "media.audio":
        "AudioSpectrogram DecodeWav EncodeWav Mfcc ",
    "media.codecs":
        "DecodeAndCropJpeg DecodeBmp DecodeGif DecodeImage DecodeJpeg DecodePng DecodeWebP "
        "EncodeJpeg EncodeJpegVariableQuality EncodePng ExtractJpegShape ",
    "media.color":
        "AdjustContrastv2 AdjustHue AdjustSaturation HSVToRGB RGBToHSV ",
    "media.detection":
        "CombinedNonMaxSuppression NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 "
        "NonMaxSuppressionV4 NonMaxSuppressionV5 NonMaxSuppressionWithOverlaps ",
    "media.fft":
        "FFT FFT2D FFT3D IFFT IFFT2D IFFT3D IRFFT IRFFT2D IRFFT3D RFFT RFFT2D RFFT3D ",
    "media.regions":
        "DrawBoundingBoxes DrawBoundingBoxesV2 ExtractGlimpse ExtractGlimpseV2 ",
    "media.resize":
        "CropAndResize ResizeArea ResizeBicubic ResizeBicubicGrad ResizeBilinear "
        "ResizeBilinearGrad ResizeNearestNeighbor ResizeNearestNeighborGrad ScaleAndTranslate ",
    "media.resize_grads":
        "CropAndResizeGradBoxes CropAndResizeGradImage ScaleAndTranslateGrad ",
    "media.warping":
        "ImageProjectiveTransformV2 ImageProjectiveTransformV3 ",
    "nn.conv_variants":
        "Conv Conv2DBackpropFilterV2 Conv2DBackpropInputV2 DataFormatDimMap "
        "DataFormatVecPermute FusedPadConv2D FusedResizeAndPadConv2D ",
    "nn.convolution":
        "Conv2D Conv2DBackpropFilter Conv2DBackpropInput Conv3D Conv3DBackpropFilterV2 "
        "Conv3DBackpropInputV2 DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter "
        "DepthwiseConv2dNativeBackpropInput ",
    "nn.ctc":
        "CTCBeamSearchDecoder CTCGreedyDecoder CTCLoss CTCLossV2 ",
    "nn.fractional":
        "FractionalAvgPool FractionalAvgPoolGrad FractionalMaxPool FractionalMaxPoolGrad ",
    "nn.local_response":
        "LRN LRNGrad ",
    "nn.normalization":
        "BatchNormWithGlobalNormalization FusedBatchNorm FusedBatchNormGrad "
        "FusedBatchNormGradV2 FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 ",
    "nn.patches":
        "Dilation2D Dilation2DBackpropFilter Dilation2DBackpropInput ExtractImagePatches "
        "ExtractVolumePatches ",
    "nn.pooling":
        "AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax ",
    "nn.pooling_grads":
        "AvgPool3DGrad AvgPoolGrad MaxPool3DGrad MaxPool3DGradGrad MaxPoolGrad MaxPoolGradGrad "
        "MaxPoolGradGradV2 MaxPoolGradV2 MaxPoolGradWithArgmax ",
    "nn.recurrent":
        "BlockLSTM BlockLSTMGrad BlockLSTMGradV2 BlockLSTMV2 GRUBlockCell GRUBlockCellGrad "
        "LSTMBlockCell LSTMBlockCellGrad ",
    "nn.softmax":
        "LogSoftmax Softmax SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits ",
    "quantized.conversions":
        "Dequantize QuantizeDownAndShrinkRange QuantizeV2 RequantizationRange Requantize ",
    "quantized.layers":
        "QuantizedAdd QuantizedAvgPool QuantizedBatchNormWithGlobalNormalization "
        "QuantizedBiasAdd QuantizedConcat QuantizedConv2D QuantizedInstanceNorm QuantizedMatMul "
        "QuantizedMaxPool QuantizedMul QuantizedRelu QuantizedRelu6 QuantizedReluX "
        "QuantizedReshape QuantizedResizeBilinear ",
    "quantized.round_trips":
        "QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 "
        "QuantizeAndDequantizeV4 QuantizeAndDequantizeV4Grad ",
    "quantized.uniform":
        "UniformDequantize UniformQuantize UniformQuantizedAdd UniformQuantizedClipByValue "
        "UniformQuantizedConvolution UniformQuantizedConvolutionHybrid UniformQuantizedDot "
        "UniformQuantizedDotHybrid UniformRequantize ",
    "reducing.histograms":
        "Bincount Bucketize DenseBincount HistogramFixedWidth RaggedBincount SparseBincount ",
    "reducing.ranking":
        "ApproxTopK IsotonicRegression ",
    "reducing.reductions":
        "All Any ArgMax ArgMin EuclideanNorm L2Loss Max Mean Min Prod Sum ",
    "reducing.scans":
        "Cumprod Cumsum CumulativeLogsumexp ",
    "reducing.searching":
        "InTopK InTopKV2 LowerBound NthElement TopK TopKV2 UpperBound Where ",
    "reducing.segments":
        "SegmentMax SegmentMaxV2 SegmentMean SegmentMin SegmentMinV2 SegmentProd SegmentProdV2 "
        "SegmentSum SegmentSumV2 SparseSegmentMean SparseSegmentMeanGrad "
        "SparseSegmentMeanGradV2 SparseSegmentMeanWithNumSegments SparseSegmentSqrtN "
        "SparseSegmentSqrtNGrad SparseSegmentSqrtNGradV2 SparseSegmentSqrtNWithNumSegments "
        "SparseSegmentSum SparseSegmentSumGrad SparseSegmentSumGradV2 "
        "SparseSegmentSumWithNumSegments UnsortedSegmentMax UnsortedSegmentMin "
        "UnsortedSegmentProd UnsortedSegmentSum ",
    "reducing.sets":
        "ListDiff Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2 UnravelIndex ",
    "sparse.distances":
        "EditDistance ",
    "sparse.matrices":
        "CSRSparseMatrixComponents CSRSparseMatrixToDense CSRSparseMatrixToSparseTensor "
        "DenseToCSRSparseMatrix SparseMatrixAdd SparseMatrixMatMul SparseMatrixMul "
        "SparseMatrixNNZ SparseMatrixSoftmax SparseMatrixSparseMatMul SparseMatrixTranspose "
        "SparseMatrixZeros SparseTensorToCSRSparseMatrix ",
    "sparse.ragged":
        "RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor ",
    "sparse.ragged_variants":
        "RaggedTensorFromVariant RaggedTensorToVariant ",
    "sparse.sets":
        "DenseCountSparseOutput DenseToDenseSetOperation DenseToSparseSetOperation "
        "RaggedCountSparseOutput SetSize SparseCountSparseOutput SparseToSparseSetOperation ",
    "sparse.sparse_layout":
        "RaggedFillEmptyRows RaggedFillEmptyRowsGrad SparseFillEmptyRows "
        "SparseFillEmptyRowsGrad SparseReorder SparseReshape SparseTensorDenseMatMul "
        "SparseToDense ",
    "sparse.sparse_math":
        "SparseAdd SparseAddGrad SparseConcat SparseDenseCwiseAdd SparseDenseCwiseDiv "
        "SparseDenseCwiseMul SparseMatMul SparseReduceMax SparseReduceMaxSparse SparseReduceSum "
        "SparseReduceSumSparse SparseSlice SparseSliceGrad SparseSoftmax SparseSparseMaximum "
        "SparseSparseMinimum SparseTensorDenseAdd ",
    "sparse.sparse_parts":
        "AddManySparseToTensorsMap AddSparseToTensorsMap SparseSplit "
        "TakeManySparseFromTensorsMap ",
    "stateful.checkpoint_io":
        "LoadAndRemapMatrix MergeV2Checkpoints RestoreV2 SaveV2 ShardedFilename ShardedFilespec ",
    "stateful.crops":
        "SampleDistortedBoundingBox SampleDistortedBoundingBoxV2 "
        "StatelessSampleDistortedBoundingBox ",
    "stateful.distributions":
        "ParameterizedTruncatedNormal RandomGamma RandomPoisson RandomPoissonV2 RngSkip "
        "StatefulRandomBinomial StatefulStandardNormalV2 StatefulTruncatedNormal "
        "StatefulUniform StatefulUniformFullInt StatefulUniformInt "
        "StatelessParameterizedTruncatedNormal StatelessRandomBinomial StatelessRandomGammaV2 "
        "StatelessRandomGammaV3 StatelessRandomPoisson ",
    "stateful.file_io":
        "GenerateVocabRemapping ImmutableConst MatchingFiles ReadFile WriteFile ",
    "stateful.numeric_checks":
        "CheckNumerics CheckNumericsV2 ",
    "stateful.printing":
        "Print PrintV2 ",
    "stateful.run_state":
        "ConsumeMutexLock DestroyTemporaryVariable MutexLock MutexV2 RefSelect "
        "TemporaryVariable Timestamp ",
    "stateful.sampling":
        "Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt "
        "RngReadAndSkip StatelessMultinomial StatelessRandomGetAlg StatelessRandomGetKeyCounter "
        "StatelessRandomGetKeyCounterAlg StatelessRandomNormal StatelessRandomNormalV2 "
        "StatelessRandomUniform StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2 "
        "StatelessRandomUniformInt StatelessRandomUniformIntV2 StatelessRandomUniformV2 "
        "StatelessShuffle StatelessTruncatedNormal StatelessTruncatedNormalV2 TruncatedNormal ",
    "stateful.sequences":
        "RandomIndexShuffle SobolSample ",
    "stateful.summaries":
        "HistogramSummary MergeSummary ScalarSummary ",
    "stateful.tables":
        "AnonymousHashTable AnonymousMutableDenseHashTable AnonymousMutableHashTable "
        "AnonymousMutableHashTableOfTensors HashTable HashTableV2 InitializeTable "
        "InitializeTableFromTextFile InitializeTableFromTextFileV2 InitializeTableV2 "
        "LookupTableExport LookupTableExportV2 LookupTableFind LookupTableFindV2 "
        "LookupTableImport LookupTableImportV2 LookupTableInsert LookupTableInsertV2 "
        "LookupTableRemoveV2 LookupTableSize LookupTableSizeV2 MutableDenseHashTable "
        "MutableDenseHashTableV2 MutableHashTable MutableHashTableOfTensors "
        "MutableHashTableOfTensorsV2 MutableHashTableV2 ",
    "stateful.training":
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
    "stateful.trees":
        "BoostedTreesBucketize BoostedTreesCreateEnsemble "
        "BoostedTreesCreateQuantileStreamResource BoostedTreesDeserializeEnsemble "
        "BoostedTreesEnsembleResourceHandleOp BoostedTreesGetEnsembleStates BoostedTreesPredict "
        "BoostedTreesQuantileStreamResourceDeserialize "
        "BoostedTreesQuantileStreamResourceGetBucketBoundaries "
        "BoostedTreesQuantileStreamResourceHandleOp BoostedTreesSerializeEnsemble "
        "IsBoostedTreesEnsembleInitialized IsBoostedTreesQuantileStreamResourceInitialized ",
    "stateful.variable_parts":
        "CountUpTo ResourceCountUpTo ResourceGather ResourceGatherNd ResourceScatterAdd "
        "ResourceScatterDiv ResourceScatterMax ResourceScatterMin ResourceScatterMul "
        "ResourceScatterNdAdd ResourceScatterNdMax ResourceScatterNdMin ResourceScatterNdSub "
        "ResourceScatterNdUpdate ResourceScatterSub ResourceScatterUpdate "
        "ResourceStridedSliceAssign ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul "
        "ScatterNdAdd ScatterNdMax ScatterNdMin ScatterNdSub ScatterNdUpdate ScatterSub "
        "ScatterUpdate StridedSliceAssign ",
    "stateful.variables":
        "Assign AssignAdd AssignAddVariableOp AssignSub AssignSubVariableOp AssignVariableOp "
        "DestroyResourceOp DisableCopyOnRead IsVariableInitialized ReadVariableOp RefIdentity "
        "VarHandleOp VarIsInitializedOp Variable VariableShape VariableV2 _WriteToConstant ",
    "text.crosses":
        "Fingerprint RaggedCross SparseCross SparseCrossHashed SparseCrossV2 ",
    "text.csv":
        "DecodeCSV ",
    "text.encodings":
        "AsString DecodeBase64 DecodePaddedRaw DecodeRaw EncodeBase64 StringToNumber "
        "UnicodeDecode UnicodeDecodeWithOffsets UnicodeEncode UnicodeTranscode ",
    "text.formatting":
        "StringFormat ",
    "text.parsing":
        "ParseExample ParseExampleV2 ParseSingleExample ",
    "text.protos":
        "DecodeProtoV2 EncodeProto ",
    "text.regexes":
        "RegexFullMatch RegexReplace StaticRegexFullMatch StaticRegexReplace ",
    "text.scripts":
        "UnicodeScript ",
    "text.sequences":
        "ParseSequenceExample ParseSequenceExampleV2 ParseSingleSequenceExample ",
    "text.serializing":
        "DecodeCompressed DecodeJSONExample DeserializeManySparse DeserializeSparse ParseTensor "
        "SerializeManySparse SerializeSparse SerializeTensor ",
    "text.strings":
        "ReduceJoin StringJoin StringLength StringLower StringStrip StringToHashBucket "
        "StringToHashBucketFast StringToHashBucketStrong StringUpper Substr UnsortedSegmentJoin ",
    "text.tokens":
        "StringNGrams StringSplit StringSplitV2 ",
    "xla.arrays":
        "XlaBroadcastHelper XlaConv XlaConvV2 XlaDot XlaDotV2 XlaDynamicSlice "
        "XlaDynamicUpdateSlice XlaEinsum XlaGather XlaIf XlaKeyValueSort XlaOptimizationBarrier "
        "XlaPad XlaReduce XlaReducePrecision XlaReduceWindow XlaScatter XlaSelectAndScatter "
        "XlaSetBound XlaSetDynamicDimensionSize XlaSharding XlaSort XlaVariadicReduce "
        "XlaVariadicReduceV2 XlaVariadicSort XlaWhile ",
    "xla.bits":
        "XlaRngBitGenerator ",
    "xla.lapack":
        "_Lapack ",
    "xla.modules":
        "XlaCallModule ",
}
