# Written by tools/generate_op_tables.py; do not edit.
# ruff: noqa: E501
# fmt: off
import typing as _t
from collections.abc import Sequence as _List

from graphrt.ir.graph import Operation, Tensor

_Value: _t.TypeAlias = _t.Any  # a tensor, a variable, an array or Python data
_Result: _t.TypeAlias = Tensor | _t.Any

def __getattr__(op_type: str) -> _t.Callable[..., _t.Any]: ...  # ops that users declare
def Abs(x: _Value, name: str | None = None) -> _Result:
    'The absolute value.'
def AccumulateNV2(inputs: _List[_Value], shape: _t.Any, name: str | None = None) -> _Result:
    'The sum of tensors of a given shape.'
def Acos(x: _Value, name: str | None = None) -> _Result:
    'The inverse cosine.'
def Acosh(x: _Value, name: str | None = None) -> _Result:
    'The inverse hyperbolic cosine.'
def Add(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x + y; strings are joined.'
def AddManySparseToTensorsMap(sparse_indices: _Value, sparse_values: _Value, sparse_shape: _Value, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'AddSparseToTensorsMap for each row of a sparse tensor.'
def AddN(inputs: _List[_Value], name: str | None = None) -> _Result:
    'The sum of tensors of one shape.'
def AddSparseToTensorsMap(sparse_indices: _Value, sparse_values: _Value, sparse_shape: _Value, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'Sets a sparse tensor aside, and gives the number by which to take it back.'
def AddV2(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x + y.'
def AdjustContrastv2(images: _Value, contrast_factor: _Value, name: str | None = None) -> _Result:
    "Scales each value's distance from the mean of its channel in its image."
def AdjustHue(images: _Value, delta: _Value, name: str | None = None) -> _Result:
    'Turns the hue of RGB images by `delta` of a full circle.'
def AdjustSaturation(images: _Value, scale: _Value, name: str | None = None) -> _Result:
    'Scales the saturation of RGB images, up to 1.'
def All(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'Whether every value along some axes is true.'
def Angle(input: _Value, Tout: _t.Any = ..., name: str | None = None) -> _Result:
    'The angle to the real axis, from -pi to pi.'
def AnonymousHashTable(key_dtype: _t.Any, value_dtype: _t.Any, name: str | None = None) -> _Result:
    "A new HashTable on each run. In a SavedModel's main graph, it is made once."
def AnonymousIterator(output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'A new iterator, for MakeIterator to start.'
def AnonymousIteratorV2(output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _t.Any:
    'A new iterator, and a token for DeleteIterator.'
def AnonymousIteratorV3(output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'A new iterator, for MakeIterator to start.'
def AnonymousMutableDenseHashTable(empty_key: _Value, deleted_key: _Value, value_dtype: _t.Any, value_shape: _t.Any = ..., initial_num_buckets: int = 131072, max_load_factor: float = ..., name: str | None = None) -> _Result:
    'The same, for a MutableDenseHashTable.'
def AnonymousMutableHashTable(key_dtype: _t.Any, value_dtype: _t.Any, name: str | None = None) -> _Result:
    "A new MutableHashTable on each run. In a SavedModel's main graph, it is made once."
def AnonymousMutableHashTableOfTensors(key_dtype: _t.Any, value_dtype: _t.Any, value_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'The same, for a MutableHashTableOfTensors.'
def Any(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'Whether a value along some axes is true.'
def ApplyAdaMax(var: _Value, m: _Value, v: _Value, beta1_power: _Value, lr: _Value, beta1: _Value, beta2: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "A step of AdaMax, which scales by a decaying maximum of the gradient's size."
def ApplyAdadelta(var: _Value, accum: _Value, accum_update: _Value, lr: _Value, rho: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step of Adadelta.'
def ApplyAdagrad(var: _Value, accum: _Value, lr: _Value, grad: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> _Result:
    'A step scaled by the root of the sum of squared gradients.'
def ApplyAdagradV2(var: _Value, accum: _Value, lr: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> _Result:
    'A step of Adagrad, with `epsilon` added to the divisor.'
def ApplyAdam(var: _Value, m: _Value, v: _Value, beta1_power: _Value, beta2_power: _Value, lr: _Value, beta1: _Value, beta2: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> _Result:
    'A step of Adam.'
def ApplyCenteredRMSProp(var: _Value, mg: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "A step scaled by the gradient's recent standard deviation."
def ApplyFtrl(var: _Value, accum: _Value, linear: _Value, grad: _Value, lr: _Value, l1: _Value, l2: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> _Result:
    'A step of Follow The Regularized Leader.'
def ApplyFtrlV2(var: _Value, accum: _Value, linear: _Value, grad: _Value, lr: _Value, l1: _Value, l2: _Value, l2_shrinkage: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> _Result:
    'A step of Follow The Regularized Leader, with L2 shrinkage of the gradient.'
def ApplyGradientDescent(var: _Value, alpha: _Value, delta: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step against the gradient.'
def ApplyMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> _Result:
    'A step along a decaying sum of gradients.'
def ApplyProximalAdagrad(var: _Value, accum: _Value, lr: _Value, l1: _Value, l2: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step of Adagrad, with L1 and L2 shrinkage.'
def ApplyProximalGradientDescent(var: _Value, alpha: _Value, l1: _Value, l2: _Value, delta: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step against the gradient, with L1 and L2 shrinkage.'
def ApplyRMSProp(var: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "A step scaled by the gradient's recent root mean square."
def ApproxTopK(input: _Value, k: int, reduction_dimension: int = -1, recall_target: float = ..., is_max_k: bool = True, reduction_input_size_override: int = -1, aggregate_to_topk: bool = True, name: str | None = None) -> _t.Any:
    'The k largest or smallest along an axis, and their places. On a CPU it is exact.'
def ApproximateEqual(x: _Value, y: _Value, tolerance: float = ..., name: str | None = None) -> _Result:
    '|x - y| <= tolerance.'
def ArgMax(input: _Value, dimension: _Value, output_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The first position of the largest value along an axis. NaN is passed over.'
def ArgMin(input: _Value, dimension: _Value, output_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The first position of the smallest value along an axis. NaN is passed over.'
def AsString(input: _Value, precision: int = -1, scientific: bool = False, shortest: bool = False, width: int = -1, fill: str | bytes = '', name: str | None = None) -> _Result:
    "Each element as text, in the manner of C's printf; `fill` is one of its flags."
def Asin(x: _Value, name: str | None = None) -> _Result:
    'The inverse sine.'
def Asinh(x: _Value, name: str | None = None) -> _Result:
    'The inverse hyperbolic sine.'
def Assert(condition: _Value, data: _List[_Value], summarize: int = 3, name: str | None = None) -> Operation | _t.Any:
    'Fails, showing `data`, unless `condition` is true.'
def AssertCardinalityDataset(input_dataset: _Value, cardinality: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'The same elements, of which there must be so many.'
def Assign(ref: _Value, value: _Value, validate_shape: bool = True, use_locking: bool = True, name: str | None = None) -> _Result:
    'Gives the variable a new value.'
def AssignAdd(ref: _Value, value: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'Adds `value` to the variable.'
def AssignAddVariableOp(resource: _Value, value: _Value, name: str | None = None) -> Operation | _t.Any:
    'Adds `value` to the variable.'
def AssignSub(ref: _Value, value: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'Subtracts `value` from the variable.'
def AssignSubVariableOp(resource: _Value, value: _Value, name: str | None = None) -> Operation | _t.Any:
    'Subtracts `value` from the variable.'
def AssignVariableOp(resource: _Value, value: _Value, validate_shape: bool = False, name: str | None = None) -> Operation | _t.Any:
    'Gives the variable a new value.'
def Atan(x: _Value, name: str | None = None) -> _Result:
    'The inverse tangent.'
def Atan2(y: _Value, x: _Value, name: str | None = None) -> _Result:
    'The angle of the point (x, y), from -pi to pi.'
def Atanh(x: _Value, name: str | None = None) -> _Result:
    'The inverse hyperbolic tangent.'
def AudioSpectrogram(input: _Value, window_size: int, stride: int, magnitude_squared: bool = False, name: str | None = None) -> _Result:
    'The [channels, frames, bins] magnitudes of [samples, channels], under a Hann window.'
def AvgPool(value: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The mean of each window, padding left out.'
def AvgPool3D(input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', name: str | None = None) -> _Result:
    'The mean of each window of a volume, padding left out.'
def AvgPool3DGrad(orig_input_shape: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', name: str | None = None) -> _Result:
    'The gradient of AvgPool3D.'
def AvgPoolGrad(orig_input_shape: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The gradient of AvgPool.'
def BandedTriangularSolve(matrix: _Value, rhs: _Value, lower: bool = True, adjoint: bool = False, name: str | None = None) -> _Result:
    'MatrixTriangularSolve, given the diagonals of the triangle that are not zero.'
def Batch(in_tensors: _List[_Value], num_batch_threads: int, max_batch_size: int, batch_timeout_micros: int, grad_timeout_micros: int, max_enqueued_batches: int = 10, allowed_batch_sizes: _List[int] = ..., container: str | bytes = '', shared_name: str | bytes = '', batching_queue: str | bytes = '', name: str | None = None) -> _t.Any:
    "This caller's tensors as a batch of their own, and where they lie in it."
def BatchCholesky(input: _Value, name: str | None = None) -> _Result:
    'Cholesky.'
def BatchCholeskyGrad(l: _Value, grad: _Value, name: str | None = None) -> _Result:
    "The gradient of Cholesky's input, from its factor and that one's gradient."
def BatchDataset(input_dataset: _Value, batch_size: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'Runs of elements, stacked.'
def BatchDatasetV2(input_dataset: _Value, batch_size: _Value, drop_remainder: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', parallel_copy: bool = False, name: str | None = None) -> _Result:
    'Runs of elements, stacked; perhaps without a short last one.'
def BatchFunction(in_tensors: _List[_Value], captured_tensors: _List[_Value], f: _t.Any, num_batch_threads: int, max_batch_size: int, batch_timeout_micros: int, Tout: _List[_t.Any], max_enqueued_batches: int = 10, allowed_batch_sizes: _List[int] = ..., container: str | bytes = '', shared_name: str | bytes = '', batching_queue: str | bytes = '', low_priority_max_batch_size: int = 0, low_priority_batch_timeout_micros: int = 0, low_priority_allowed_batch_sizes: _List[int] = ..., low_priority_max_enqueued_batches: int = 0, mixed_priority_policy: str | bytes = 'low_priority_padding_with_max_batch_size', batch_padding_policy: str | bytes = 'PAD_UP', enable_large_batch_splitting: bool = False, enable_priority_aware_batch_scheduler: bool = False, enable_priority_aware_batch_scheduler_resplit: bool = False, per_criticality_batch_timeout_micros: _List[int] = ..., enable_batching_task_lazy_cancellation: bool = False, num_warmup_batch_threads: int = 0, name: str | None = None) -> list[_Result]:
    "Calls `f` on this caller's batch alone."
def BatchMatMul(x: _Value, y: _Value, adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False, name: str | None = None) -> _Result:
    'The products of two batches of matrices, of equal batch shape.'
def BatchMatMulV2(x: _Value, y: _Value, adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False, name: str | None = None) -> _Result:
    'The products of two batches of matrices, whose batch axes are broadcast.'
def BatchMatMulV3(x: _Value, y: _Value, Tout: _t.Any, adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False, name: str | None = None) -> _Result:
    'BatchMatMulV2, with the inputs first cast to the dtype of the result.'
def BatchMatrixBandPart(input: _Value, num_lower: _Value, num_upper: _Value, name: str | None = None) -> _Result:
    'MatrixBandPart.'
def BatchMatrixDeterminant(input: _Value, name: str | None = None) -> _Result:
    'MatrixDeterminant.'
def BatchMatrixDiag(diagonal: _Value, name: str | None = None) -> _Result:
    'MatrixDiag.'
def BatchMatrixDiagPart(input: _Value, name: str | None = None) -> _Result:
    'MatrixDiagPart.'
def BatchMatrixInverse(input: _Value, adjoint: bool = False, name: str | None = None) -> _Result:
    'MatrixInverse.'
def BatchMatrixSetDiag(input: _Value, diagonal: _Value, name: str | None = None) -> _Result:
    'MatrixSetDiag.'
def BatchMatrixSolve(matrix: _Value, rhs: _Value, adjoint: bool = False, name: str | None = None) -> _Result:
    'MatrixSolve.'
def BatchMatrixSolveLs(matrix: _Value, rhs: _Value, l2_regularizer: _Value, fast: bool = True, name: str | None = None) -> _Result:
    'MatrixSolveLs.'
def BatchMatrixTriangularSolve(matrix: _Value, rhs: _Value, lower: bool = True, adjoint: bool = False, name: str | None = None) -> _Result:
    'MatrixTriangularSolve.'
def BatchNormWithGlobalNormalization(t: _Value, m: _Value, v: _Value, beta: _Value, gamma: _Value, variance_epsilon: float, scale_after_normalization: bool, name: str | None = None) -> _Result:
    'Normalizes each channel by given moments, as the oldest frozen models do.'
def BatchSelfAdjointEig(input: _Value, name: str | None = None) -> _Result:
    'A row of the eigenvalues of a self-adjoint matrix, each above its eigenvector.'
def BatchSelfAdjointEigV2(input: _Value, compute_v: bool = True, name: str | None = None) -> _t.Any:
    'SelfAdjointEigV2.'
def BatchSvd(input: _Value, compute_uv: bool = True, full_matrices: bool = False, name: str | None = None) -> _t.Any:
    'Svd.'
def BatchToSpace(input: _Value, crops: _Value, block_size: int, name: str | None = None) -> _Result:
    'BatchToSpaceND for images and square blocks.'
def BatchToSpaceND(input: _Value, block_shape: _Value, crops: _Value, name: str | None = None) -> _Result:
    'Interleaves batch entries into spatial blocks, then crops; undoes SpaceToBatchND.'
def BesselI0(x: _Value, name: str | None = None) -> _Result:
    'The modified Bessel function I0.'
def BesselI0e(x: _Value, name: str | None = None) -> _Result:
    'exp(-|x|) * BesselI0(x).'
def BesselI1(x: _Value, name: str | None = None) -> _Result:
    'The modified Bessel function I1.'
def BesselI1e(x: _Value, name: str | None = None) -> _Result:
    'exp(-|x|) * BesselI1(x).'
def BesselJ0(x: _Value, name: str | None = None) -> _Result:
    'The Bessel function J0.'
def BesselJ1(x: _Value, name: str | None = None) -> _Result:
    'The Bessel function J1.'
def BesselK0(x: _Value, name: str | None = None) -> _Result:
    'The modified Bessel function K0.'
def BesselK0e(x: _Value, name: str | None = None) -> _Result:
    'exp(x) * BesselK0(x).'
def BesselK1(x: _Value, name: str | None = None) -> _Result:
    'The modified Bessel function K1.'
def BesselK1e(x: _Value, name: str | None = None) -> _Result:
    'exp(x) * BesselK1(x).'
def BesselY0(x: _Value, name: str | None = None) -> _Result:
    'The Bessel function Y0.'
def BesselY1(x: _Value, name: str | None = None) -> _Result:
    'The Bessel function Y1.'
def Betainc(a: _Value, b: _Value, x: _Value, name: str | None = None) -> _Result:
    'The regularized incomplete beta function.'
def BiasAdd(value: _Value, bias: _Value, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'Adds a vector along the channel axis.'
def BiasAddGrad(out_backprop: _Value, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The sum over every axis but that of the channels.'
def BiasAddV1(value: _Value, bias: _Value, name: str | None = None) -> _Result:
    'Adds a vector along the last axis.'
def Bincount(arr: _Value, size: _Value, weights: _Value, name: str | None = None) -> _Result:
    'How often each number below `size` occurs, or the sum of its weights.'
def Bitcast(input: _Value, type: _t.Any, name: str | None = None) -> _Result:
    'The same bytes read as another dtype; the last axis makes up a change of width.'
def BitwiseAnd(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The bits set in both.'
def BitwiseOr(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The bits set in either.'
def BitwiseXor(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The bits that differ.'
def BlockLSTM(seq_len_max: _Value, x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, forget_bias: float = ..., cell_clip: float = ..., use_peephole: bool = False, name: str | None = None) -> _t.Any:
    'LSTMBlockCell for the first `seq_len_max` steps of a sequence. Later results are zeros.'
def BlockLSTMGrad(seq_len_max: _Value, x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, i: _Value, cs: _Value, f: _Value, o: _Value, ci: _Value, co: _Value, h: _Value, cs_grad: _Value, h_grad: _Value, use_peephole: bool, name: str | None = None) -> _t.Any:
    'The gradients of BlockLSTM.'
def BlockLSTMGradV2(seq_len_max: _Value, x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, i: _Value, cs: _Value, f: _Value, o: _Value, ci: _Value, co: _Value, h: _Value, cs_grad: _Value, h_grad: _Value, use_peephole: bool, name: str | None = None) -> _t.Any:
    'The gradients of BlockLSTMV2.'
def BlockLSTMV2(seq_len_max: _Value, x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, cell_clip: float = ..., use_peephole: bool = False, name: str | None = None) -> _t.Any:
    'BlockLSTM with no forget bias, and the gates in the order input, forget, cell, output.'
def BoostedTreesBucketize(float_values: _List[_Value], bucket_boundaries: _List[_Value], name: str | None = None) -> list[_Result]:
    'For each value of each feature, the first boundary that is not below it, or else the last.'
def BoostedTreesCreateEnsemble(tree_ensemble_handle: _Value, stamp_token: _Value, tree_ensemble_serialized: _Value, name: str | None = None) -> Operation | _t.Any:
    'Gives an ensemble its trees, unless it has been given some.'
def BoostedTreesCreateQuantileStreamResource(quantile_stream_resource_handle: _Value, epsilon: _Value, num_streams: _Value, max_elements: int = 1099511627776, name: str | None = None) -> Operation | _t.Any:
    'Gives each of `num_streams` features no bucket boundaries, unless they have some.'
def BoostedTreesDeserializeEnsemble(tree_ensemble_handle: _Value, stamp_token: _Value, tree_ensemble_serialized: _Value, name: str | None = None) -> Operation | _t.Any:
    'Replaces the trees of an ensemble.'
def BoostedTreesEnsembleResourceHandleOp(container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'A handle to the state of this container and shared name.'
def BoostedTreesGetEnsembleStates(tree_ensemble_handle: _Value, name: str | None = None) -> _t.Any:
    'How far an ensemble has been grown.'
def BoostedTreesPredict(tree_ensemble_handle: _Value, bucketized_features: _List[_Value], logits_dimension: int, name: str | None = None) -> _Result:
    'For each row of the features, the weighted sum of the leaves that it reaches.'
def BoostedTreesQuantileStreamResourceDeserialize(quantile_stream_resource_handle: _Value, bucket_boundaries: _List[_Value], name: str | None = None) -> Operation | _t.Any:
    'Replaces the bucket boundaries of each feature.'
def BoostedTreesQuantileStreamResourceGetBucketBoundaries(quantile_stream_resource_handle: _Value, num_features: int, name: str | None = None) -> list[_Result]:
    'The bucket boundaries of each feature.'
def BoostedTreesQuantileStreamResourceHandleOp(container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'A handle to the state of this container and shared name.'
def BoostedTreesSerializeEnsemble(tree_ensemble_handle: _Value, name: str | None = None) -> _t.Any:
    'The stamp and the trees of an ensemble.'
def BroadcastArgs(s0: _Value, s1: _Value, name: str | None = None) -> _Result:
    'The shape to which two shapes broadcast.'
def BroadcastGradientArgs(s0: _Value, s1: _Value, name: str | None = None) -> _t.Any:
    'For each of two broadcast shapes, the axes to sum over to get back to it.'
def BroadcastTo(input: _Value, shape: _Value, name: str | None = None) -> _Result:
    'Repeats the input along new leading axes and axes of size 1.'
def Bucketize(input: _Value, boundaries: _List[float], name: str | None = None) -> _Result:
    'For each value, the number of boundaries that are not above it.'
def CSRSparseMatrixComponents(csr_sparse_matrix: _Value, index: _Value, type: _t.Any, name: str | None = None) -> _t.Any:
    'The row splits, columns and values of one matrix of a batch.'
def CSRSparseMatrixToDense(sparse_input: _Value, type: _t.Any, name: str | None = None) -> _Result:
    'A sparse matrix as a dense one.'
def CSRSparseMatrixToSparseTensor(sparse_matrix: _Value, type: _t.Any, name: str | None = None) -> _t.Any:
    'A sparse matrix as a sparse tensor.'
def CTCBeamSearchDecoder(inputs: _Value, sequence_length: _Value, beam_width: int, top_paths: int, merge_repeated: bool = True, name: str | None = None) -> _t.Any:
    'The likeliest labellings that a beam search finds, each as sparse rows. Blank is last.'
def CTCGreedyDecoder(inputs: _Value, sequence_length: _Value, merge_repeated: bool = False, blank_index: int = -1, name: str | None = None) -> _t.Any:
    "Each step's best class, less blanks, as sparse rows; and minus the sum of their logits."
def CTCLoss(inputs: _Value, labels_indices: _Value, labels_values: _Value, sequence_length: _Value, preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True, ignore_longer_outputs_than_inputs: bool = False, name: str | None = None) -> _t.Any:
    "Minus the log probability of each sequence's labels, and its gradient. Blank is last."
def CTCLossV2(inputs: _Value, labels_indices: _Value, labels_values: _Value, sequence_length: _Value, preprocess_collapse_repeated: bool = False, ctc_merge_repeated: bool = True, ignore_longer_outputs_than_inputs: bool = False, name: str | None = None) -> _t.Any:
    'CTCLoss, with the blank first.'
def Case(branch_index: _Value, input: _List[_Value], Tout: _List[_t.Any], branches: _List[_t.Any], output_shapes: _List[_t.Any] = ..., name: str | None = None) -> list[_Result]:
    'Calls the branch at `branch_index`, or the last if that is out of range.'
def Cast(x: _Value, DstT: _t.Any, Truncate: bool = False, name: str | None = None) -> _Result:
    'x as another dtype. Floats lose their fraction, and complex numbers their imaginary part.'
def Ceil(x: _Value, name: str | None = None) -> _Result:
    'Rounds up.'
def CheckNumerics(tensor: _Value, message: str | bytes, name: str | None = None) -> _Result:
    'Its input, or an error that starts with `message` if a value is NaN or infinite.'
def CheckNumericsV2(tensor: _Value, message: str | bytes, name: str | None = None) -> _Result:
    'CheckNumerics, whose error tells the two infinities apart.'
def Cholesky(input: _Value, name: str | None = None) -> _Result:
    'The lower triangular L for which L L* is the input; NaN unless that is positive definite.'
def CholeskyGrad(l: _Value, grad: _Value, name: str | None = None) -> _Result:
    "The gradient of Cholesky's input, from its factor and that one's gradient."
def ClipByValue(t: _Value, clip_value_min: _Value, clip_value_max: _Value, name: str | None = None) -> _Result:
    't limited to a range. Each bound is a scalar or has the shape of t.'
def CollectiveBcastRecvV2(group_size: _Value, group_key: _Value, instance_key: _Value, shape: _Value, T: _t.Any, communication_hint: str | bytes = 'auto', timeout_seconds: float = ..., name: str | None = None) -> _Result:
    "The tensor that the group's CollectiveBcastSendV2 gives."
def CollectiveBcastSendV2(input: _Value, group_size: _Value, group_key: _Value, instance_key: _Value, communication_hint: str | bytes = 'auto', timeout_seconds: float = ..., name: str | None = None) -> _Result:
    'Gives its tensor to the other members of a group, and passes it on.'
def CollectiveGatherV2(input: _Value, group_size: _Value, group_key: _Value, instance_key: _Value, ordering_token: _List[_Value], communication_hint: str | bytes = 'auto', timeout_seconds: float = ..., is_stateless: bool = False, name: str | None = None) -> _Result:
    "Gives each member of a group all members' tensors, joined along the first axis."
def CollectiveReduceV2(input: _Value, group_size: _Value, group_key: _Value, instance_key: _Value, ordering_token: _List[_Value], merge_op: str | bytes, final_op: str | bytes, communication_hint: str | bytes = 'auto', timeout_seconds: float = ..., is_stateless: bool = False, max_subdivs_per_device: int = -1, name: str | None = None) -> _Result:
    "Gives each member of a group the elementwise reduction of all members' tensors."
def CombinedNonMaxSuppression(boxes: _Value, scores: _Value, max_output_size_per_class: _Value, max_total_size: _Value, iou_threshold: _Value, score_threshold: _Value, pad_per_class: bool = False, clip_boxes: bool = True, name: str | None = None) -> _t.Any:
    "Suppresses within each class of each image, and keeps the image's best across classes."
def Complex(real: _Value, imag: _Value, Tout: _t.Any = ..., name: str | None = None) -> _Result:
    'Complex numbers from their real and imaginary parts.'
def ComplexAbs(x: _Value, Tout: _t.Any = ..., name: str | None = None) -> _Result:
    'The magnitude.'
def CompositeTensorVariantFromComponents(components: _List[_Value], metadata: str | bytes, name: str | None = None) -> _Result:
    'The components of a composite tensor, as one value.'
def CompositeTensorVariantToComponents(encoded: _Value, metadata: str | bytes, Tcomponents: _List[_t.Any], name: str | None = None) -> list[_Result]:
    'The components of a composite tensor.'
def Concat(concat_dim: _Value, values: _List[_Value], name: str | None = None) -> _Result:
    'ConcatV2, with the axis first.'
def ConcatOffset(concat_dim: _Value, shape: _List[_Value], name: str | None = None) -> list[_Result]:
    'Where tensors of these shapes start in their concatenation.'
def ConcatV2(values: _List[_Value], axis: _Value, name: str | None = None) -> _Result:
    'Joins tensors along an axis that they have.'
def ConcatenateDataset(input_dataset: _Value, another_dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements of one dataset, and then those of another.'
def Conj(input: _Value, name: str | None = None) -> _Result:
    'The complex conjugate.'
def ConjugateTranspose(x: _Value, perm: _Value, name: str | None = None) -> _Result:
    'Permutes the axes and takes the complex conjugate.'
def Const(value: _t.Any, dtype: _t.Any, name: str | None = None) -> _Result:
    'A constant tensor.'
def ConsumeMutexLock(mutex_lock: _Value, name: str | None = None) -> Operation | _t.Any:
    'Lets go of a mutex.'
def ControlTrigger(name: str | None = None) -> Operation | _t.Any:
    'Runs once its control inputs have run or turned out dead.'
def Conv(input: _Value, filter: _Value, strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'CHANNELS_LAST', dilations: _List[int] = ..., batch_dims: int = 1, groups: int = 1, name: str | None = None) -> _Result:
    'A convolution along one, two or three axes, after any number of batch axes.'
def Conv2D(input: _Value, filter: _Value, strides: _List[int], padding: str | bytes, use_cudnn_on_gpu: bool = True, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'Correlates images with a [height, width, in, out] filter; in groups, if `in` is fewer.'
def Conv2DBackpropFilter(input: _Value, filter_sizes: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, use_cudnn_on_gpu: bool = True, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of Conv2D by its filter.'
def Conv2DBackpropFilterV2(input: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, use_cudnn_on_gpu: bool = True, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'Conv2DBackpropFilter that is given the filter in place of its shape.'
def Conv2DBackpropInput(input_sizes: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, use_cudnn_on_gpu: bool = True, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of Conv2D by its input, also known as transposed convolution.'
def Conv2DBackpropInputV2(input: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, use_cudnn_on_gpu: bool = True, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'Conv2DBackpropInput that is given the input in place of its shape.'
def Conv3D(input: _Value, filter: _Value, strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'Correlates volumes with a [depth, height, width, in, out] filter.'
def Conv3DBackpropFilterV2(input: _Value, filter_sizes: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of Conv3D by its filter.'
def Conv3DBackpropInputV2(input_sizes: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of Conv3D by its input.'
def Cos(x: _Value, name: str | None = None) -> _Result:
    'The cosine.'
def Cosh(x: _Value, name: str | None = None) -> _Result:
    'The hyperbolic cosine.'
def CountUpTo(ref: _Value, limit: int, name: str | None = None) -> _Result:
    'Adds 1 to a scalar variable that is below `limit`, and gives its value from before.'
def CropAndResize(image: _Value, boxes: _Value, box_ind: _Value, crop_size: _Value, method: str | bytes = 'bilinear', extrapolation_value: float = ..., name: str | None = None) -> _Result:
    'Cuts boxes [y1, x1, y2, x2], in fractions of an image, and resizes each to `crop_size`.'
def CropAndResizeGradBoxes(grads: _Value, image: _Value, boxes: _Value, box_ind: _Value, method: str | bytes = 'bilinear', name: str | None = None) -> _Result:
    'The gradient of a bilinear CropAndResize by its boxes.'
def CropAndResizeGradImage(grads: _Value, boxes: _Value, box_ind: _Value, image_size: _Value, T: _t.Any, method: str | bytes = 'bilinear', name: str | None = None) -> _Result:
    'The gradient of CropAndResize by its images.'
def Cross(a: _Value, b: _Value, name: str | None = None) -> _Result:
    'The cross products of vectors of three elements, along the last axis.'
def Cumprod(x: _Value, axis: _Value, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> _Result:
    'The running product along an axis.'
def Cumsum(x: _Value, axis: _Value, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> _Result:
    'The running sum along an axis.'
def CumulativeLogsumexp(x: _Value, axis: _Value, exclusive: bool = False, reverse: bool = False, name: str | None = None) -> _Result:
    'The logarithm of the running sum of exp(x) along an axis.'
def DataFormatDimMap(x: _Value, src_format: str | bytes = 'NHWC', dst_format: str | bytes = 'NCHW', name: str | None = None) -> _Result:
    'Where axes of one data format lie in another.'
def DataFormatVecPermute(x: _Value, src_format: str | bytes = 'NHWC', dst_format: str | bytes = 'NCHW', name: str | None = None) -> _Result:
    'Reorders a value or a pair for each axis, or each spatial one, to another data format.'
def DatasetCardinality(input_dataset: _Value, cardinality_options: str | bytes = '', name: str | None = None) -> _Result:
    'The number of elements: -1 if they never end, and -2 if only taking them would tell.'
def DatasetToSingleElement(dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> list[_Result]:
    'The only element of a dataset.'
def Dawsn(x: _Value, name: str | None = None) -> _Result:
    "Dawson's integral."
def DecodeAndCropJpeg(contents: _Value, crop_window: _Value, channels: int = 0, ratio: int = 1, fancy_upscaling: bool = True, try_recover_truncated: bool = False, acceptable_fraction: float = ..., dct_method: str | bytes = '', name: str | None = None) -> _Result:
    'The window [top, left, height, width] of a JPEG.'
def DecodeBase64(input: _Value, name: str | None = None) -> _Result:
    'The bytes that each string of web-safe base64, padded or not, stands for.'
def DecodeBmp(contents: _Value, channels: int = 0, name: str | None = None) -> _Result:
    'The [height, width, channels] of an uncompressed BMP.'
def DecodeCSV(records: _Value, record_defaults: _List[_Value], field_delim: str | bytes = ',', use_quote_delim: bool = True, na_value: str | bytes = '', select_cols: _List[int] = ..., name: str | None = None) -> list[_Result]:
    'A tensor for each column of the lines. A column whose default is empty is required.'
def DecodeCompressed(bytes: _Value, compression_type: str | bytes = '', name: str | None = None) -> _Result:
    'Each string, unpacked. As in TensorFlow, ZLIB and GZIP give what there is of a cut one.'
def DecodeGif(contents: _Value, name: str | None = None) -> _Result:
    'The [frames, height, width, 3] of a GIF, JPEG or PNG.'
def DecodeImage(contents: _Value, channels: int = 0, dtype: _t.Any = ..., expand_animations: bool = True, name: str | None = None) -> _Result:
    'A JPEG, PNG, BMP, GIF or WebP. With `expand_animations`, the last two come as frames.'
def DecodeJSONExample(json_examples: _Value, name: str | None = None) -> _Result:
    'Each Example in JSON, serialized.'
def DecodeJpeg(contents: _Value, channels: int = 0, ratio: int = 1, fancy_upscaling: bool = True, try_recover_truncated: bool = False, acceptable_fraction: float = ..., dct_method: str | bytes = '', name: str | None = None) -> _Result:
    'The [height, width, channels] of a JPEG, PNG or still GIF; a JPEG is shrunk by `ratio`.'
def DecodePaddedRaw(input_bytes: _Value, fixed_length: _Value, out_type: _t.Any, little_endian: bool = True, name: str | None = None) -> _Result:
    'DecodeRaw of each string, cut or padded with zeros to `fixed_length` bytes.'
def DecodePng(contents: _Value, channels: int = 0, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'The [height, width, channels] of a PNG, JPEG or still GIF.'
def DecodeProtoV2(bytes: _Value, message_type: str | bytes, field_names: _List[str | bytes], output_types: _List[_t.Any], descriptor_source: str | bytes = 'local://', message_format: str | bytes = 'binary', sanitize: bool = False, name: str | None = None) -> _t.Any:
    'How many values each message has for each field, and those, padded with the default.'
def DecodeRaw(bytes: _Value, out_type: _t.Any, little_endian: bool = True, name: str | None = None) -> _Result:
    'The bytes of equally long strings, read as a last axis of numbers.'
def DecodeWav(contents: _Value, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None) -> _t.Any:
    'The [samples, channels] of a 16-bit WAV file, from -1 to 1, and its sample rate.'
def DecodeWebP(contents: _Value, channels: int = 0, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'The [frames, height, width, channels] of a WebP.'
def DeepCopy(x: _Value, name: str | None = None) -> _Result:
    'A copy of its input.'
def DeleteIterator(handle: _Value, deleter: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees what an iterator holds.'
def DenseBincount(input: _Value, size: _Value, weights: _Value, binary_output: bool = False, name: str | None = None) -> _Result:
    'Bincount of a vector, or of each row of a matrix; `binary_output` gives only 0 or 1.'
def DenseCountSparseOutput(values: _Value, weights: _Value, binary_output: bool, minlength: int = -1, maxlength: int = -1, name: str | None = None) -> _t.Any:
    'How often each value comes up in a vector or in each row of a matrix, as a sparse tensor.'
def DenseToCSRSparseMatrix(dense_input: _Value, indices: _Value, name: str | None = None) -> _Result:
    'The elements at `indices`, as a sparse matrix.'
def DenseToDenseSetOperation(set1: _Value, set2: _Value, set_operation: str | bytes, validate_indices: bool = True, name: str | None = None) -> _t.Any:
    'The sorted union, intersection or difference of each pair of rows.'
def DenseToSparseSetOperation(set1: _Value, set2_indices: _Value, set2_values: _Value, set2_shape: _Value, set_operation: str | bytes, validate_indices: bool = True, name: str | None = None) -> _t.Any:
    'The sorted union, intersection or difference of each pair of rows.'
def DepthToSpace(input: _Value, block_size: int, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'Spreads the channels of each pixel over a square block of pixels.'
def DepthwiseConv2dNative(input: _Value, filter: _Value, strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'Correlates each channel with its own filters, of [height, width, channels, multiplier].'
def DepthwiseConv2dNativeBackpropFilter(input: _Value, filter_sizes: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of DepthwiseConv2dNative by its filter.'
def DepthwiseConv2dNativeBackpropInput(input_sizes: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', dilations: _List[int] = ..., name: str | None = None) -> _Result:
    'The gradient of DepthwiseConv2dNative by its input.'
def Dequantize(input: _Value, min_range: _Value, max_range: _Value, mode: str | bytes = 'MIN_COMBINED', narrow_range: bool = False, axis: int = -1, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'The floats that codes stand for.'
def DeserializeManySparse(serialized_sparse: _Value, dtype: _t.Any, name: str | None = None) -> _t.Any:
    'The sparse tensors in the rows of a matrix, stacked. The largest gives each size.'
def DeserializeSparse(serialized_sparse: _Value, dtype: _t.Any, name: str | None = None) -> _t.Any:
    'The sparse tensors along the last axis, stacked along the others.'
def DestroyResourceOp(resource: _Value, ignore_lookup_error: bool = True, name: str | None = None) -> Operation | _t.Any:
    "Drops a variable's value, or another resource altogether."
def DestroyTemporaryVariable(ref: _Value, var_name: str | bytes, name: str | None = None) -> _Result:
    'The last value of a temporary variable.'
def DeviceIndex(device_names: _List[str | bytes], name: str | None = None) -> _Result:
    'The position of "CPU" among `device_names`, or else their number.'
def Diag(diagonal: _Value, name: str | None = None) -> _Result:
    'A tensor of twice the rank, with the input on its diagonal and zeros elsewhere.'
def DiagPart(input: _Value, name: str | None = None) -> _Result:
    'The elements whose first half of coordinates equals the second half.'
def Digamma(x: _Value, name: str | None = None) -> _Result:
    'The derivative of Lgamma.'
def Dilation2D(input: _Value, filter: _Value, strides: _List[int], rates: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'In each window, the greatest sum of a pixel and its entry of a [height, width, in] filter.'
def Dilation2DBackpropFilter(input: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], rates: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'The gradient of Dilation2D by its filter.'
def Dilation2DBackpropInput(input: _Value, filter: _Value, out_backprop: _Value, strides: _List[int], rates: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'The gradient of Dilation2D by its input. Of equal sums in a window, the first gets it.'
def DisableCopyOnRead(resource: _Value, name: str | None = None) -> Operation | _t.Any:
    'Does nothing here, where a read never copies.'
def Div(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y; integers round toward zero.'
def DivNoNan(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y, and 0 where y is 0.'
def DrawBoundingBoxes(images: _Value, boxes: _Value, name: str | None = None) -> _Result:
    "Outlines each image's boxes [y1, x1, y2, x2], in fractions of it, with cycling colours."
def DrawBoundingBoxesV2(images: _Value, boxes: _Value, colors: _Value, name: str | None = None) -> _Result:
    'DrawBoundingBoxes with a table of colours.'
def DynamicPartition(data: _Value, partitions: _Value, num_partitions: int, name: str | None = None) -> list[_Result]:
    'Deals the slices of `data` out to the outputs that `partitions` names.'
def DynamicStitch(indices: _List[_Value], data: _List[_Value], name: str | None = None) -> _Result:
    'Puts each slice of each input in the row that its index names; the last one wins.'
def EditDistance(hypothesis_indices: _Value, hypothesis_values: _Value, hypothesis_shape: _Value, truth_indices: _Value, truth_values: _Value, truth_shape: _Value, normalize: bool = True, name: str | None = None) -> _Result:
    "The Levenshtein distances along the last axis; with `normalize`, over the truth's length."
def Eig(input: _Value, Tout: _t.Any, compute_v: bool = True, name: str | None = None) -> _t.Any:
    'The eigenvalues, by rising magnitude if the matrix is complex, and unit eigenvectors.'
def Einsum(inputs: _List[_Value], equation: str | bytes, name: str | None = None) -> _Result:
    'Products and sums of one or two tensors, as an equation such as "ij,jk->ik" spells them.'
def Elu(features: _Value, name: str | None = None) -> _Result:
    'exp(x) - 1 below 0, else x.'
def EluGrad(gradients: _Value, outputs: _Value, name: str | None = None) -> _Result:
    'The gradient of Elu, given its outputs.'
def Empty(shape: _Value, dtype: _t.Any, init: bool = False, name: str | None = None) -> _Result:
    'A tensor to be written later. It holds zeros, whatever `init` says.'
def EmptyTensorList(element_shape: _Value, max_num_elements: _Value, element_dtype: _t.Any, name: str | None = None) -> _Result:
    'An empty list, to which at most `max_num_elements` (-1: any number) may be pushed.'
def EmptyTensorMap(name: str | None = None) -> _Result:
    'A map without keys.'
def EncodeBase64(input: _Value, pad: bool = False, name: str | None = None) -> _Result:
    'Each string in web-safe base64, which has - and _ for + and /.'
def EncodeJpeg(image: _Value, format: str | bytes = '', quality: int = 95, progressive: bool = False, optimize_size: bool = False, chroma_downsampling: bool = True, density_unit: str | bytes = 'in', x_density: int = 300, y_density: int = 300, xmp_metadata: str | bytes = '', name: str | None = None) -> _Result:
    'A JPEG file of a grey or RGB image.'
def EncodeJpegVariableQuality(images: _Value, quality: _Value, name: str | None = None) -> _Result:
    'EncodeJpeg whose quality is an input.'
def EncodePng(image: _Value, compression: int = -1, name: str | None = None) -> _Result:
    'A PNG file of each [height, width, channels] in the last three axes.'
def EncodeProto(sizes: _Value, values: _List[_Value], field_names: _List[str | bytes], message_type: str | bytes, descriptor_source: str | bytes = 'local://', name: str | None = None) -> _Result:
    "Messages that have the first `sizes` of each field's values."
def EncodeWav(audio: _Value, sample_rate: _Value, name: str | None = None) -> _Result:
    'A 16-bit WAV file of [samples, channels] from -1 to 1.'
def EnsureShape(input: _Value, shape: _t.Any, name: str | None = None) -> _Result:
    'Its input, which must have the given shape.'
def Enter(data: _Value, frame_name: str | bytes, is_constant: bool = False, parallel_iterations: int = 10, name: str | None = None) -> _Result:
    'Passes `data` into a loop: to its first iteration, or to all if `is_constant`.'
def Equal(x: _Value, y: _Value, incompatible_shape_error: bool = True, name: str | None = None) -> _Result:
    'x == y. Without `incompatible_shape_error`, shapes that do not broadcast give one False.'
def Erf(x: _Value, name: str | None = None) -> _Result:
    'The error function.'
def Erfc(x: _Value, name: str | None = None) -> _Result:
    '1 - erf(x), accurate for large x.'
def Erfinv(x: _Value, name: str | None = None) -> _Result:
    'The inverse of the error function.'
def EuclideanNorm(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The square root of the sum of squared magnitudes over some axes.'
def Exit(data: _Value, name: str | None = None) -> _Result:
    'Passes `data` out of a loop.'
def Exp(x: _Value, name: str | None = None) -> _Result:
    'e to the power x.'
def ExpandDims(input: _Value, axis: _Value, name: str | None = None) -> _Result:
    'Inserts an axis of size 1.'
def Expint(x: _Value, name: str | None = None) -> _Result:
    'The exponential integral Ei.'
def Expm1(x: _Value, name: str | None = None) -> _Result:
    'exp(x) - 1, accurate near 0.'
def ExtractGlimpse(input: _Value, size: _Value, offsets: _Value, centered: bool = True, normalized: bool = True, uniform_noise: bool = True, noise: str | bytes = 'uniform', name: str | None = None) -> _Result:
    'A window of each image, around its offset. What lies beside the image is noise.'
def ExtractGlimpseV2(input: _Value, size: _Value, offsets: _Value, centered: bool = True, normalized: bool = True, uniform_noise: bool = True, noise: str | bytes = 'uniform', name: str | None = None) -> _Result:
    "ExtractGlimpse whose offset is the window's corner, unless it is centered and normalized."
def ExtractImagePatches(images: _Value, ksizes: _List[int], strides: _List[int], rates: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'The pixels of each window, flattened into the last axis.'
def ExtractJpegShape(contents: _Value, output_type: _t.Any = ..., name: str | None = None) -> _Result:
    "The height, width and components in a JPEG's header."
def ExtractVolumePatches(input: _Value, ksizes: _List[int], strides: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'The voxels of each window, flattened into the last axis.'
def FFT(input: _Value, name: str | None = None) -> _Result:
    'The Fourier transform of a complex signal, over the last axis.'
def FFT2D(input: _Value, name: str | None = None) -> _Result:
    'The Fourier transform of a complex signal, over the last two axes.'
def FFT3D(input: _Value, name: str | None = None) -> _Result:
    'The Fourier transform of a complex signal, over the last three axes.'
def FakeParam(dtype: _t.Any, shape: _t.Any, name: str | None = None) -> _Result:
    'Stands for a result that one branch does not compute and nothing may read.'
def FakeQuantWithMinMaxArgs(inputs: _Value, min: float = ..., max: float = ..., num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _Result:
    'Clips to a range given by attributes, and rounds to one of 2**num_bits steps in it.'
def FakeQuantWithMinMaxArgsGradient(gradients: _Value, inputs: _Value, min: float = ..., max: float = ..., num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _Result:
    'The gradient of FakeQuantWithMinMaxArgs: it passes where nothing was clipped.'
def FakeQuantWithMinMaxVars(inputs: _Value, min: _Value, max: _Value, num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _Result:
    'Clips to a range given by inputs, and rounds to one of 2**num_bits steps in it.'
def FakeQuantWithMinMaxVarsGradient(gradients: _Value, inputs: _Value, min: _Value, max: _Value, num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _t.Any:
    'The gradients of FakeQuantWithMinMaxVars: each bound gets those of the values it clipped.'
def FakeQuantWithMinMaxVarsPerChannel(inputs: _Value, min: _Value, max: _Value, num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _Result:
    'FakeQuantWithMinMaxVars with a range for each index of the last axis.'
def FakeQuantWithMinMaxVarsPerChannelGradient(gradients: _Value, inputs: _Value, min: _Value, max: _Value, num_bits: int = 8, narrow_range: bool = False, name: str | None = None) -> _t.Any:
    'The gradients of FakeQuantWithMinMaxVarsPerChannel.'
def Fill(dims: _Value, value: _Value, name: str | None = None) -> _Result:
    'A tensor with one value everywhere.'
def FilterDataset(input_dataset: _Value, other_arguments: _List[_Value], predicate: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements of which `predicate` holds.'
def FinalizeDataset(input_dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], has_captured_ref: bool = False, name: str | None = None) -> _Result:
    'The same dataset.'
def Fingerprint(data: _Value, method: _Value, name: str | None = None) -> _Result:
    'Eight bytes of FarmHash for each row.'
def FlatMapDataset(input_dataset: _Value, other_arguments: _List[_Value], f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements of the datasets that `f` gives for each element.'
def Floor(x: _Value, name: str | None = None) -> _Result:
    'Rounds down.'
def FloorDiv(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y, rounded down.'
def FloorMod(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The remainder of FloorDiv, with the sign of y.'
def For(start: _Value, limit: _Value, delta: _Value, input: _List[_Value], body: _t.Any, name: str | None = None) -> list[_Result]:
    'Applies `body` to a counter and the values, for each number of a range.'
def FractionalAvgPool(value: _Value, pooling_ratio: _List[float], pseudo_random: bool = False, overlapping: bool = False, deterministic: bool = False, seed: int = 0, seed2: int = 0, name: str | None = None) -> _t.Any:
    "The mean of each cell of a random grid, and the grid's edges."
def FractionalAvgPoolGrad(orig_input_tensor_shape: _Value, out_backprop: _Value, row_pooling_sequence: _Value, col_pooling_sequence: _Value, overlapping: bool = False, name: str | None = None) -> _Result:
    'The gradient of FractionalAvgPool.'
def FractionalMaxPool(value: _Value, pooling_ratio: _List[float], pseudo_random: bool = False, overlapping: bool = False, deterministic: bool = False, seed: int = 0, seed2: int = 0, name: str | None = None) -> _t.Any:
    "The greatest value in each cell of a random grid, and the grid's edges."
def FractionalMaxPoolGrad(orig_input: _Value, orig_output: _Value, out_backprop: _Value, row_pooling_sequence: _Value, col_pooling_sequence: _Value, overlapping: bool = False, name: str | None = None) -> _Result:
    'The gradient of FractionalMaxPool. Of equal values in a cell, the first gets it.'
def FresnelCos(x: _Value, name: str | None = None) -> _Result:
    'The Fresnel cosine integral.'
def FresnelSin(x: _Value, name: str | None = None) -> _Result:
    'The Fresnel sine integral.'
def FusedBatchNorm(x: _Value, scale: _Value, offset: _Value, mean: _Value, variance: _Value, epsilon: float = ..., exponential_avg_factor: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    "Normalizes each channel: in training by the batch's moments, else by the given ones."
def FusedBatchNormGrad(y_backprop: _Value, x: _Value, scale: _Value, reserve_space_1: _Value, reserve_space_2: _Value, epsilon: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    'The gradients of FusedBatchNorm by x, scale and offset, given the moments that it used.'
def FusedBatchNormGradV2(y_backprop: _Value, x: _Value, scale: _Value, reserve_space_1: _Value, reserve_space_2: _Value, epsilon: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    'The gradients of FusedBatchNormV2.'
def FusedBatchNormGradV3(y_backprop: _Value, x: _Value, scale: _Value, reserve_space_1: _Value, reserve_space_2: _Value, reserve_space_3: _Value, epsilon: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    'The gradients of FusedBatchNormV3.'
def FusedBatchNormV2(x: _Value, scale: _Value, offset: _Value, mean: _Value, variance: _Value, epsilon: float = ..., exponential_avg_factor: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    'FusedBatchNorm whose data may be of half precision.'
def FusedBatchNormV3(x: _Value, scale: _Value, offset: _Value, mean: _Value, variance: _Value, epsilon: float = ..., exponential_avg_factor: float = ..., data_format: str | bytes = 'NHWC', is_training: bool = True, name: str | None = None) -> _t.Any:
    'FusedBatchNormV2 for volumes too, with one more output that holds nothing.'
def FusedPadConv2D(input: _Value, paddings: _Value, filter: _Value, mode: str | bytes, strides: _List[int], padding: str | bytes, name: str | None = None) -> _Result:
    'MirrorPad, then Conv2D.'
def FusedResizeAndPadConv2D(input: _Value, size: _Value, paddings: _Value, filter: _Value, mode: str | bytes, strides: _List[int], padding: str | bytes, resize_align_corners: bool = False, name: str | None = None) -> _Result:
    'ResizeBilinear, then MirrorPad and Conv2D.'
def GRUBlockCell(x: _Value, h_prev: _Value, w_ru: _Value, w_c: _Value, b_ru: _Value, b_c: _Value, name: str | None = None) -> _t.Any:
    'One step of a GRU: its reset and update gates, candidate, and new state.'
def GRUBlockCellGrad(x: _Value, h_prev: _Value, w_ru: _Value, w_c: _Value, b_ru: _Value, b_c: _Value, r: _Value, u: _Value, c: _Value, d_h: _Value, name: str | None = None) -> _t.Any:
    "The gradients of GRUBlockCell's input, old state, and sums."
def Gather(params: _Value, indices: _Value, validate_indices: bool = True, name: str | None = None) -> _Result:
    'The slices at `indices` along the first axis.'
def GatherNd(params: _Value, indices: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'The elements or slices at the coordinates along the last axis of `indices`.'
def GatherV2(params: _Value, indices: _Value, axis: _Value, batch_dims: int = 0, name: str | None = None) -> _Result:
    'The slices at `indices` along an axis; the first `batch_dims` axes are paired.'
def GenerateVocabRemapping(new_vocab_file: _Value, old_vocab_file: _Value, new_vocab_offset: int, num_new_vocab: int, old_vocab_size: int = -1, name: str | None = None) -> _t.Any:
    'For some lines of the new file, the number of the same line in the old one, or -1.'
def Greater(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x > y.'
def GreaterEqual(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x >= y.'
def GuaranteeConst(input: _Value, name: str | None = None) -> _Result:
    'Its input, which is promised not to change.'
def HSVToRGB(images: _Value, name: str | None = None) -> _Result:
    'Hue, saturation and value as red, green and blue.'
def HashTable(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, name: str | None = None) -> _Result:
    'A table that is filled once, by an initializer.'
def HashTableV2(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, name: str | None = None) -> _Result:
    'A table that is filled once, by an initializer.'
def HistogramFixedWidth(values: _Value, value_range: _Value, nbins: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Counts values in equal bins over a range. Those outside it go to the first or last bin.'
def HistogramSummary(tag: _Value, values: _Value, name: str | None = None) -> _Result:
    'A Summary with a histogram of the values, which must be finite.'
def IFFT(input: _Value, name: str | None = None) -> _Result:
    'The inverse Fourier transform of a complex signal, over the last axis.'
def IFFT2D(input: _Value, name: str | None = None) -> _Result:
    'The inverse Fourier transform of a complex signal, over the last two axes.'
def IFFT3D(input: _Value, name: str | None = None) -> _Result:
    'The inverse Fourier transform of a complex signal, over the last three axes.'
def IRFFT(input: _Value, fft_length: _Value, Treal: _t.Any = ..., name: str | None = None) -> _Result:
    'The inverse Fourier transform of a real signal, over the last axis.'
def IRFFT2D(input: _Value, fft_length: _Value, Treal: _t.Any = ..., name: str | None = None) -> _Result:
    'The inverse Fourier transform of a real signal, over the last two axes.'
def IRFFT3D(input: _Value, fft_length: _Value, Treal: _t.Any = ..., name: str | None = None) -> _Result:
    'The inverse Fourier transform of a real signal, over the last three axes.'
def Identity(input: _Value, name: str | None = None) -> _Result:
    'Its input.'
def IdentityN(input: _List[_Value], name: str | None = None) -> list[_Result]:
    'Its inputs.'
def If(cond: _Value, input: _List[_Value], Tout: _List[_t.Any], then_branch: _t.Any, else_branch: _t.Any, output_shapes: _List[_t.Any] = ..., name: str | None = None) -> list[_Result]:
    'Calls `then_branch` if `cond` is a nonzero scalar or any other non-empty tensor.'
def Igamma(a: _Value, x: _Value, name: str | None = None) -> _Result:
    'The regularized lower incomplete gamma function.'
def IgammaGradA(a: _Value, x: _Value, name: str | None = None) -> _Result:
    'The derivative of Igamma by a.'
def Igammac(a: _Value, x: _Value, name: str | None = None) -> _Result:
    'The regularized upper incomplete gamma function.'
def Imag(input: _Value, Tout: _t.Any = ..., name: str | None = None) -> _Result:
    'The imaginary part.'
def ImageProjectiveTransformV2(images: _Value, transforms: _Value, output_shape: _Value, interpolation: str | bytes, fill_mode: str | bytes = 'CONSTANT', name: str | None = None) -> _Result:
    'Pixel (x, y) is read at (ax + by + c, dx + ey + f) / (gx + hy + 1), given [a ... h].'
def ImageProjectiveTransformV3(images: _Value, transforms: _Value, output_shape: _Value, fill_value: _Value, interpolation: str | bytes, fill_mode: str | bytes = 'CONSTANT', name: str | None = None) -> _Result:
    'ImageProjectiveTransformV2 with a value for what lies beside the image.'
def ImmutableConst(dtype: _t.Any, shape: _t.Any, memory_region_name: str | bytes, name: str | None = None) -> _Result:
    'The tensor whose bytes are those of a file.'
def InTopK(predictions: _Value, targets: _Value, k: int, name: str | None = None) -> _Result:
    'InTopKV2, with `k` as an attribute.'
def InTopKV2(predictions: _Value, targets: _Value, k: _Value, name: str | None = None) -> _Result:
    'Whether each target class is among the `k` best of its row; ties count as in.'
def InitializeTable(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    'Fills a table from a vector of keys and one of values.'
def InitializeTableFromDataset(table_handle: _Value, dataset: _Value, name: str | None = None) -> Operation | _t.Any:
    'Fills a table from a dataset of keys and values.'
def InitializeTableFromTextFile(table_handle: _Value, filename: _Value, key_index: int, value_index: int, vocab_size: int = -1, delimiter: str | bytes = '\t', offset: int = 0, name: str | None = None) -> Operation | _t.Any:
    "Fills a table from a file. An index is a column, -1 the line's number, or -2 the line."
def InitializeTableFromTextFileV2(table_handle: _Value, filename: _Value, key_index: int, value_index: int, vocab_size: int = -1, delimiter: str | bytes = '\t', offset: int = 0, name: str | None = None) -> Operation | _t.Any:
    "Fills a table from a file. An index is a column, -1 the line's number, or -2 the line."
def InitializeTableV2(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    'Fills a table from a vector of keys and one of values.'
def InplaceAdd(x: _Value, i: _Value, v: _Value, name: str | None = None) -> _Result:
    'A copy of `x` with the rows `i` increased by those of `v`.'
def InplaceSub(x: _Value, i: _Value, v: _Value, name: str | None = None) -> _Result:
    'A copy of `x` with the rows `i` decreased by those of `v`.'
def InplaceUpdate(x: _Value, i: _Value, v: _Value, name: str | None = None) -> _Result:
    'A copy of `x` with the rows `i` replaced by those of `v`.'
def Inv(x: _Value, name: str | None = None) -> _Result:
    '1 / x; the older name of Reciprocal.'
def InvGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Inv, given its result y.'
def Invert(x: _Value, name: str | None = None) -> _Result:
    'Flips every bit.'
def InvertPermutation(x: _Value, name: str | None = None) -> _Result:
    'The permutation that undoes `x`.'
def IsBoostedTreesEnsembleInitialized(tree_ensemble_handle: _Value, name: str | None = None) -> _Result:
    'Whether the state has been created.'
def IsBoostedTreesQuantileStreamResourceInitialized(quantile_stream_resource_handle: _Value, name: str | None = None) -> _Result:
    'Whether the state has been created.'
def IsFinite(x: _Value, name: str | None = None) -> _Result:
    'Whether x is neither infinite nor NaN.'
def IsInf(x: _Value, name: str | None = None) -> _Result:
    'Whether x is infinite.'
def IsNan(x: _Value, name: str | None = None) -> _Result:
    'Whether x is NaN.'
def IsVariableInitialized(ref: _Value, name: str | None = None) -> _Result:
    'Whether the variable has a value.'
def IsotonicRegression(input: _Value, output_dtype: _t.Any = ..., name: str | None = None) -> _t.Any:
    "The nearest rows that never rise, in least squares; and each element's pool in its row."
def IteratorGetNext(iterator: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> list[_Result]:
    'The next element; past the last, an OutOfRangeError.'
def IteratorGetNextAsOptional(iterator: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'An optional that holds the next element, if there is one.'
def IteratorGetNextSync(iterator: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> list[_Result]:
    'The next element; past the last, an OutOfRangeError.'
def L2Loss(t: _Value, name: str | None = None) -> _Result:
    'Half the sum of the squares.'
def LRN(input: _Value, depth_radius: int = 5, bias: float = ..., alpha: float = ..., beta: float = ..., name: str | None = None) -> _Result:
    'Divides each value by a power of the sum of squares of the channels near it.'
def LRNGrad(input_grads: _Value, input_image: _Value, output_image: _Value, depth_radius: int = 5, bias: float = ..., alpha: float = ..., beta: float = ..., name: str | None = None) -> _Result:
    'The gradient of LRN.'
def LSTMBlockCell(x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, forget_bias: float = ..., cell_clip: float = ..., use_peephole: bool = False, name: str | None = None) -> _t.Any:
    "One step of an LSTM, with the gates' columns in the order input, cell, forget, output."
def LSTMBlockCellGrad(x: _Value, cs_prev: _Value, h_prev: _Value, w: _Value, wci: _Value, wcf: _Value, wco: _Value, b: _Value, i: _Value, cs: _Value, f: _Value, o: _Value, ci: _Value, co: _Value, cs_grad: _Value, h_grad: _Value, use_peephole: bool, name: str | None = None) -> _t.Any:
    "The gradients of LSTMBlockCell's old cell state, gates and peepholes."
def LeakyRelu(features: _Value, alpha: float = ..., name: str | None = None) -> _Result:
    'x above 0, else alpha * x.'
def LeakyReluGrad(gradients: _Value, features: _Value, alpha: float = ..., name: str | None = None) -> _Result:
    'The gradient of LeakyRelu, given its features.'
def LeftShift(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x << y, with y limited to the places that x has.'
def Less(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x < y.'
def LessEqual(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x <= y.'
def Lgamma(x: _Value, name: str | None = None) -> _Result:
    'log |gamma(x)|.'
def LinSpace(start: _Value, stop: _Value, num: _Value, name: str | None = None) -> _Result:
    '`num` evenly spaced numbers from start to stop, both included.'
def ListDiff(x: _Value, y: _Value, out_idx: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The elements of `x` that are not in `y`, and where they are.'
def LoadAndRemapMatrix(ckpt_path: _Value, old_tensor_name: _Value, row_remapping: _Value, col_remapping: _Value, initializing_values: _Value, num_rows: int, num_cols: int, max_rows_in_memory: int = -1, name: str | None = None) -> _Result:
    "Rows and columns of a checkpoint's matrix. For -1, elements come from the given values."
def Log(x: _Value, name: str | None = None) -> _Result:
    'The natural logarithm.'
def Log1p(x: _Value, name: str | None = None) -> _Result:
    'log(1 + x), accurate near 0.'
def LogMatrixDeterminant(input: _Value, name: str | None = None) -> _t.Any:
    'The sign of the determinant, and the logarithm of its magnitude.'
def LogSoftmax(logits: _Value, name: str | None = None) -> _Result:
    'The logarithm of Softmax, computed without underflow.'
def LogicalAnd(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'Whether both x and y hold.'
def LogicalNot(x: _Value, name: str | None = None) -> _Result:
    'The opposite of x.'
def LogicalOr(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'Whether x or y holds.'
def LookupTableExport(table_handle: _Value, Tkeys: _t.Any, Tvalues: _t.Any, name: str | None = None) -> _t.Any:
    'All keys, in no promised order, and their values.'
def LookupTableExportV2(table_handle: _Value, Tkeys: _t.Any, Tvalues: _t.Any, name: str | None = None) -> _t.Any:
    'All keys, in no promised order, and their values.'
def LookupTableFind(table_handle: _Value, keys: _Value, default_value: _Value, name: str | None = None) -> _Result:
    'The value for each key, or the default where there is none.'
def LookupTableFindV2(table_handle: _Value, keys: _Value, default_value: _Value, name: str | None = None) -> _Result:
    'The value for each key, or the default where there is none.'
def LookupTableImport(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    "Replaces the table's contents."
def LookupTableImportV2(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    "Replaces the table's contents."
def LookupTableInsert(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    'Sets the value for each key.'
def LookupTableInsertV2(table_handle: _Value, keys: _Value, values: _Value, name: str | None = None) -> Operation | _t.Any:
    'Sets the value for each key.'
def LookupTableRemoveV2(table_handle: _Value, keys: _Value, name: str | None = None) -> Operation | _t.Any:
    'Removes the keys that the table has.'
def LookupTableSize(table_handle: _Value, name: str | None = None) -> _Result:
    'The number of keys.'
def LookupTableSizeV2(table_handle: _Value, name: str | None = None) -> _Result:
    'The number of keys.'
def LoopCond(input: _Value, name: str | None = None) -> _Result:
    'Marks the predicate of a loop.'
def LowerBound(sorted_inputs: _Value, values: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'For each value, the first place in its sorted row at which it could be inserted.'
def Lu(input: _Value, output_idx_type: _t.Any = ..., name: str | None = None) -> _t.Any:
    "Triangular factors, in one matrix, whose product is the input's rows in the order p."
def MakeIterator(dataset: _Value, iterator: _Value, name: str | None = None) -> Operation | _t.Any:
    'Sets an iterator to the start of a dataset.'
def MapDataset(input_dataset: _Value, other_arguments: _List[_Value], f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', use_inter_op_parallelism: bool = True, preserve_cardinality: bool = False, force_synchronous: bool = False, name: str | None = None) -> _Result:
    'What `f` gives for each element.'
def MapDefun(arguments: _List[_Value], captured_inputs: _List[_Value], output_types: _List[_t.Any], output_shapes: _List[_t.Any], f: _t.Any, max_intra_op_parallelism: int = 1, name: str | None = None) -> list[_Result]:
    'Applies `f` to each row of the arguments, and stacks the results.'
def MatMul(a: _Value, b: _Value, transpose_a: bool = False, transpose_b: bool = False, grad_a: bool = False, grad_b: bool = False, name: str | None = None) -> _Result:
    'The product of two matrices, either of which may be transposed first.'
def MatchingFiles(pattern: _Value, name: str | None = None) -> _Result:
    'The sorted paths that match any of the patterns, but for those that may not be read.'
def MatrixBandPart(input: _Value, num_lower: _Value, num_upper: _Value, name: str | None = None) -> _Result:
    'Zeroes each matrix outside a band of diagonals; a negative count keeps that whole side.'
def MatrixDeterminant(input: _Value, name: str | None = None) -> _Result:
    'The determinant.'
def MatrixDiag(diagonal: _Value, name: str | None = None) -> _Result:
    'Matrices with the given diagonals, and zeros elsewhere.'
def MatrixDiagPart(input: _Value, name: str | None = None) -> _Result:
    'The main diagonal of each matrix.'
def MatrixDiagPartV2(input: _Value, k: _Value, padding_value: _Value, name: str | None = None) -> _Result:
    'A band of diagonals of each matrix, the short ones filled out with `padding_value`.'
def MatrixDiagPartV3(input: _Value, k: _Value, padding_value: _Value, align: str | bytes = 'RIGHT_LEFT', name: str | None = None) -> _Result:
    'MatrixDiagPartV2; `align` says where short diagonals above and below lie in their rows.'
def MatrixDiagV2(diagonal: _Value, k: _Value, num_rows: _Value, num_cols: _Value, padding_value: _Value, name: str | None = None) -> _Result:
    'Matrices with the given band of diagonals, and `padding_value` elsewhere.'
def MatrixDiagV3(diagonal: _Value, k: _Value, num_rows: _Value, num_cols: _Value, padding_value: _Value, align: str | bytes = 'RIGHT_LEFT', name: str | None = None) -> _Result:
    'MatrixDiagV2; `align` says where short diagonals above and below lie in their rows.'
def MatrixExponential(input: _Value, name: str | None = None) -> _Result:
    'The exponential of a matrix.'
def MatrixInverse(input: _Value, adjoint: bool = False, name: str | None = None) -> _Result:
    'The inverse of a matrix, or of its adjoint.'
def MatrixLogarithm(input: _Value, name: str | None = None) -> _Result:
    'The principal logarithm of a matrix; NaN for a singular one.'
def MatrixSetDiag(input: _Value, diagonal: _Value, name: str | None = None) -> _Result:
    'Each matrix with its main diagonal replaced.'
def MatrixSetDiagV2(input: _Value, diagonal: _Value, k: _Value, name: str | None = None) -> _Result:
    'Each matrix with a band of diagonals replaced.'
def MatrixSetDiagV3(input: _Value, diagonal: _Value, k: _Value, align: str | bytes = 'RIGHT_LEFT', name: str | None = None) -> _Result:
    'MatrixSetDiagV2; `align` says where short diagonals above and below lie in their rows.'
def MatrixSolve(matrix: _Value, rhs: _Value, adjoint: bool = False, name: str | None = None) -> _Result:
    'The x for which the matrix, or its adjoint, times x is rhs.'
def MatrixSolveLs(matrix: _Value, rhs: _Value, l2_regularizer: _Value, fast: bool = True, name: str | None = None) -> _Result:
    'The least-squares solution. Only the `fast` way is regularized, and needs full rank.'
def MatrixSquareRoot(input: _Value, name: str | None = None) -> _Result:
    'The principal square root of a matrix; NaN for a real matrix that has no real one.'
def MatrixTriangularSolve(matrix: _Value, rhs: _Value, lower: bool = True, adjoint: bool = False, name: str | None = None) -> _Result:
    'MatrixSolve with only one triangle of the matrix. Batch axes are broadcast.'
def Max(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The largest value over some axes; NaN if there is one.'
def MaxIntraOpParallelismDataset(input_dataset: _Value, max_intra_op_parallelism: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'The same dataset.'
def MaxPool(input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The greatest value in each window. It skips NaN, and is never below the least finite one.'
def MaxPool3D(input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', name: str | None = None) -> _Result:
    'The greatest value in each window of a volume. It skips NaN, unless all are.'
def MaxPool3DGrad(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPool3D. Of equal values in a window, each gets all of it.'
def MaxPool3DGradGrad(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NDHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPool3DGrad.'
def MaxPoolGrad(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, explicit_paddings: _List[int] = ..., data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPool. Of equal values in a window, the first gets it.'
def MaxPoolGradGrad(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPoolGrad: from each window of `grad`, where the input is greatest.'
def MaxPoolGradGradV2(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _Value, strides: _Value, padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPoolGradV2.'
def MaxPoolGradV2(orig_input: _Value, orig_output: _Value, grad: _Value, ksize: _Value, strides: _Value, padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'The gradient of MaxPoolV2.'
def MaxPoolGradWithArgmax(input: _Value, grad: _Value, argmax: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, include_batch_in_index: bool = False, name: str | None = None) -> _Result:
    'The gradient of MaxPoolWithArgmax.'
def MaxPoolV2(input: _Value, ksize: _Value, strides: _Value, padding: str | bytes, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'MaxPool whose window and strides are inputs.'
def MaxPoolWithArgmax(input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, Targmax: _t.Any = ..., include_batch_in_index: bool = False, name: str | None = None) -> _t.Any:
    'The greatest value in each window, and its flat position in its image or in the batch.'
def Maximum(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The larger of x and y; NaN if either is.'
def Mean(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The mean over some axes; that of integers is rounded toward zero.'
def Merge(inputs: _List[_Value], name: str | None = None) -> _t.Any:
    'The input that is alive, and its position.'
def MergeSummary(inputs: _List[_Value], name: str | None = None) -> _Result:
    'One Summary with the values of all the given ones, whose tags must differ.'
def MergeV2Checkpoints(checkpoint_prefixes: _Value, destination_prefix: _Value, delete_old_dirs: bool = True, allow_missing_files: bool = False, name: str | None = None) -> Operation | _t.Any:
    'Makes one checkpoint out of several, whose files it takes over.'
def Mfcc(spectrogram: _Value, sample_rate: _Value, upper_frequency_limit: float = ..., lower_frequency_limit: float = ..., filterbank_channel_count: int = 40, dct_coefficient_count: int = 13, name: str | None = None) -> _Result:
    'The mel-frequency cepstral coefficients of a spectrogram of squared magnitudes.'
def Min(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The smallest value over some axes; NaN if there is one.'
def Minimum(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The smaller of x and y; NaN if either is.'
def MirrorPad(input: _Value, paddings: _Value, mode: str | bytes, name: str | None = None) -> _Result:
    "Adds the input's mirror image before and after each axis; SYMMETRIC repeats the edge."
def MirrorPadGrad(input: _Value, paddings: _Value, mode: str | bytes, name: str | None = None) -> _Result:
    'Removes a mirrored border, adding it onto the elements that it mirrors.'
def Mod(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The remainder with the sign of x.'
def ModelDataset(input_dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], algorithm: int = 0, cpu_budget: int = 0, ram_budget: int = 0, name: str | None = None) -> _Result:
    'The same dataset.'
def Mul(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x * y.'
def MulNoNan(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x * y, and 0 where y is 0.'
def Multinomial(logits: _Value, num_samples: _Value, seed: int = 0, seed2: int = 0, output_dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'For each row of logits, classes drawn with the probabilities of its softmax.'
def MutableDenseHashTable(empty_key: _Value, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, value_shape: _t.Any = ..., initial_num_buckets: int = 131072, max_load_factor: float = ..., name: str | None = None) -> _Result:
    'A table with scalars or vectors as keys, which can be changed and is exported as buckets.'
def MutableDenseHashTableV2(empty_key: _Value, deleted_key: _Value, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, value_shape: _t.Any = ..., initial_num_buckets: int = 131072, max_load_factor: float = ..., name: str | None = None) -> _Result:
    'A table with scalars or vectors as keys, which can be changed and is exported as buckets.'
def MutableHashTable(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, name: str | None = None) -> _Result:
    'A table of scalars that starts empty and can be changed.'
def MutableHashTableOfTensors(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, value_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'A table of vectors that starts empty and can be changed.'
def MutableHashTableOfTensorsV2(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, value_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'A table of vectors that starts empty and can be changed.'
def MutableHashTableV2(key_dtype: _t.Any, value_dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', use_node_name_sharing: bool = False, name: str | None = None) -> _Result:
    'A table of scalars that starts empty and can be changed.'
def MutexLock(mutex: _Value, name: str | None = None) -> _Result:
    'Waits until no other thread holds the mutex, and takes it.'
def MutexV2(container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'The mutex of this container and shared name.'
def Ndtri(x: _Value, name: str | None = None) -> _Result:
    'The quantile function of the standard normal distribution.'
def NearestNeighbors(points: _Value, centers: _Value, k: _Value, name: str | None = None) -> _t.Any:
    'The `k` nearest centers of each point, and its squared distances from them.'
def Neg(x: _Value, name: str | None = None) -> _Result:
    '-x.'
def NextAfter(x1: _Value, x2: _Value, name: str | None = None) -> _Result:
    'The number next to x1 in the direction of x2.'
def NextIteration(data: _Value, name: str | None = None) -> _Result:
    "Passes `data` to the loop's next iteration."
def NoOp(name: str | None = None) -> Operation | _t.Any:
    'Does nothing; it gathers control edges.'
def NonMaxSuppression(boxes: _Value, scores: _Value, max_output_size: _Value, iou_threshold: float = ..., name: str | None = None) -> _Result:
    'Indices of boxes by falling score, less those that overlap a chosen one too much.'
def NonMaxSuppressionV2(boxes: _Value, scores: _Value, max_output_size: _Value, iou_threshold: _Value, name: str | None = None) -> _Result:
    'NonMaxSuppression whose greatest allowed overlap is an input.'
def NonMaxSuppressionV3(boxes: _Value, scores: _Value, max_output_size: _Value, iou_threshold: _Value, score_threshold: _Value, name: str | None = None) -> _Result:
    'NonMaxSuppressionV2 among the boxes that score above a threshold.'
def NonMaxSuppressionV4(boxes: _Value, scores: _Value, max_output_size: _Value, iou_threshold: _Value, score_threshold: _Value, pad_to_max_output_size: bool = False, name: str | None = None) -> _t.Any:
    'NonMaxSuppressionV3 that can pad its result with zeros, and says how much of it counts.'
def NonMaxSuppressionV5(boxes: _Value, scores: _Value, max_output_size: _Value, iou_threshold: _Value, score_threshold: _Value, soft_nms_sigma: _Value, pad_to_max_output_size: bool = False, name: str | None = None) -> _t.Any:
    'NonMaxSuppressionV4 that, for a positive sigma, lowers scores instead of dropping boxes.'
def NonMaxSuppressionWithOverlaps(overlaps: _Value, scores: _Value, max_output_size: _Value, overlap_threshold: _Value, score_threshold: _Value, name: str | None = None) -> _Result:
    'NonMaxSuppressionV3 from a matrix of how much each box overlaps each other.'
def NotEqual(x: _Value, y: _Value, incompatible_shape_error: bool = True, name: str | None = None) -> _Result:
    'x != y. Without `incompatible_shape_error`, shapes that do not broadcast give one True.'
def NthElement(input: _Value, n: _Value, reverse: bool = False, name: str | None = None) -> _Result:
    'The element that sorting the last axis would put at index `n`.'
def OneHot(indices: _Value, depth: _Value, on_value: _Value, off_value: _Value, axis: int = -1, name: str | None = None) -> _Result:
    'Adds an axis that holds `on_value` at each index, and `off_value` elsewhere.'
def OnesLike(x: _Value, name: str | None = None) -> _Result:
    'Ones in the shape of the input.'
def OptimizeDataset(input_dataset: _Value, optimizations: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], optimization_configs: _List[str | bytes] = ..., name: str | None = None) -> _Result:
    'The same dataset.'
def OptimizeDatasetV2(input_dataset: _Value, optimizations_enabled: _Value, optimizations_disabled: _Value, optimizations_default: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], optimization_configs: _List[str | bytes] = ..., name: str | None = None) -> _Result:
    'The same dataset.'
def OptionalFromValue(components: _List[_Value], name: str | None = None) -> _Result:
    'An optional that holds `components`.'
def OptionalGetValue(optional: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> list[_Result]:
    'What the optional holds.'
def OptionalHasValue(optional: _Value, name: str | None = None) -> _Result:
    'Whether the optional holds anything.'
def OptionalNone(name: str | None = None) -> _Result:
    'An optional that holds nothing.'
def OptionsDataset(input_dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], serialized_options: str | bytes, metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The same dataset.'
def Pack(values: _List[_Value], axis: int = 0, name: str | None = None) -> _Result:
    'Stacks tensors of one shape along a new axis.'
def Pad(input: _Value, paddings: _Value, name: str | None = None) -> _Result:
    'Adds zeros before and after each axis.'
def PadV2(input: _Value, paddings: _Value, constant_values: _Value, name: str | None = None) -> _Result:
    'Adds a given value before and after each axis.'
def PaddedBatchDataset(input_dataset: _Value, batch_size: _Value, padded_shapes: _List[_Value], padding_values: _List[_Value], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'Runs of elements, padded to the given sizes or, for -1, to the largest, and stacked.'
def PaddedBatchDatasetV2(input_dataset: _Value, batch_size: _Value, padded_shapes: _List[_Value], padding_values: _List[_Value], drop_remainder: _Value, output_shapes: _List[_t.Any], metadata: str | bytes = '', parallel_copy: bool = False, name: str | None = None) -> _Result:
    'PaddedBatchDataset, perhaps without a short last batch.'
def ParallelBatchDataset(input_dataset: _Value, batch_size: _Value, num_parallel_calls: _Value, drop_remainder: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', parallel_copy: bool = False, deterministic: str | bytes = 'default', name: str | None = None) -> _Result:
    'BatchDatasetV2.'
def ParallelConcat(values: _List[_Value], shape: _t.Any, name: str | None = None) -> _Result:
    'Joins tensors of one row each.'
def ParallelDynamicStitch(indices: _List[_Value], data: _List[_Value], name: str | None = None) -> _Result:
    'DynamicStitch, for indices that do not repeat.'
def ParallelMapDataset(input_dataset: _Value, other_arguments: _List[_Value], num_parallel_calls: _Value, f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', use_inter_op_parallelism: bool = True, preserve_cardinality: bool = False, sloppy: bool = False, name: str | None = None) -> _Result:
    'MapDataset.'
def ParallelMapDatasetV2(input_dataset: _Value, other_arguments: _List[_Value], num_parallel_calls: _Value, f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', use_inter_op_parallelism: bool = True, preserve_cardinality: bool = False, deterministic: str | bytes = 'default', use_unbounded_threadpool: bool = False, name: str | None = None) -> _Result:
    'MapDataset.'
def ParameterizedTruncatedNormal(shape: _Value, means: _Value, stdevs: _Value, minvals: _Value, maxvals: _Value, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Normal samples between bounds. A parameter is one number, or one for each row.'
def ParseExample(serialized: _Value, names: _Value, sparse_keys: _List[_Value], dense_keys: _List[_Value], dense_defaults: _List[_Value], sparse_types: _List[_t.Any], dense_shapes: _List[_t.Any], name: str | None = None) -> _t.Any:
    'The sparse and dense features of a vector of Examples. An empty default requires one.'
def ParseExampleV2(serialized: _Value, names: _Value, sparse_keys: _Value, dense_keys: _Value, ragged_keys: _Value, dense_defaults: _List[_Value], num_sparse: int, sparse_types: _List[_t.Any], ragged_value_types: _List[_t.Any], ragged_split_types: _List[_t.Any], dense_shapes: _List[_t.Any], name: str | None = None) -> _t.Any:
    'ParseExample with ragged features too, for one Example or a vector of them.'
def ParseSequenceExample(serialized: _Value, debug_name: _Value, context_dense_defaults: _List[_Value], feature_list_dense_missing_assumed_empty: _List[str | bytes], context_sparse_keys: _List[str | bytes], context_dense_keys: _List[str | bytes], feature_list_sparse_keys: _List[str | bytes], feature_list_dense_keys: _List[str | bytes], Ncontext_sparse: int = 0, Ncontext_dense: int = 0, Nfeature_list_sparse: int = 0, Nfeature_list_dense: int = 0, context_sparse_types: _List[_t.Any] = ..., feature_list_dense_types: _List[_t.Any] = ..., context_dense_shapes: _List[_t.Any] = ..., feature_list_sparse_types: _List[_t.Any] = ..., feature_list_dense_shapes: _List[_t.Any] = ..., name: str | None = None) -> _t.Any:
    'The context and the feature lists of a vector of SequenceExamples.'
def ParseSequenceExampleV2(serialized: _Value, debug_name: _Value, context_sparse_keys: _Value, context_dense_keys: _Value, context_ragged_keys: _Value, feature_list_sparse_keys: _Value, feature_list_dense_keys: _Value, feature_list_ragged_keys: _Value, feature_list_dense_missing_assumed_empty: _Value, context_dense_defaults: _List[_Value], Ncontext_sparse: int = 0, context_sparse_types: _List[_t.Any] = ..., context_ragged_value_types: _List[_t.Any] = ..., context_ragged_split_types: _List[_t.Any] = ..., context_dense_shapes: _List[_t.Any] = ..., Nfeature_list_sparse: int = 0, Nfeature_list_dense: int = 0, feature_list_dense_types: _List[_t.Any] = ..., feature_list_sparse_types: _List[_t.Any] = ..., feature_list_ragged_value_types: _List[_t.Any] = ..., feature_list_ragged_split_types: _List[_t.Any] = ..., feature_list_dense_shapes: _List[_t.Any] = ..., name: str | None = None) -> _t.Any:
    'ParseSequenceExample with ragged features too, for one SequenceExample or a vector.'
def ParseSingleExample(serialized: _Value, dense_defaults: _List[_Value], num_sparse: int, sparse_keys: _List[str | bytes], dense_keys: _List[str | bytes], sparse_types: _List[_t.Any], dense_shapes: _List[_t.Any], name: str | None = None) -> _t.Any:
    'The sparse and dense features of one Example.'
def ParseSingleSequenceExample(serialized: _Value, feature_list_dense_missing_assumed_empty: _Value, context_sparse_keys: _List[_Value], context_dense_keys: _List[_Value], feature_list_sparse_keys: _List[_Value], feature_list_dense_keys: _List[_Value], context_dense_defaults: _List[_Value], debug_name: _Value, context_sparse_types: _List[_t.Any] = ..., feature_list_dense_types: _List[_t.Any] = ..., context_dense_shapes: _List[_t.Any] = ..., feature_list_sparse_types: _List[_t.Any] = ..., feature_list_dense_shapes: _List[_t.Any] = ..., name: str | None = None) -> _t.Any:
    'The context and the feature lists of one SequenceExample.'
def ParseTensor(serialized: _Value, out_type: _t.Any, name: str | None = None) -> _Result:
    'The tensor in a TensorProto.'
def PartitionedCall(args: _List[_Value], Tout: _List[_t.Any], f: _t.Any, config: str | bytes = '', config_proto: str | bytes = '', executor_type: str | bytes = '', name: str | None = None) -> list[_Result]:
    'Calls the function `f`.'
def Placeholder(dtype: _t.Any, shape: _t.Any = ..., name: str | None = None) -> _Result:
    'A value that must be fed.'
def PlaceholderV2(dtype: _t.Any, shape: _t.Any, name: str | None = None) -> _Result:
    'A value that must be fed, with a required shape.'
def PlaceholderWithDefault(input: _Value, shape: _t.Any, name: str | None = None) -> _Result:
    'Its input, unless a value is fed.'
def Polygamma(a: _Value, x: _Value, name: str | None = None) -> _Result:
    'The derivative of order a of Digamma.'
def PopulationCount(x: _Value, name: str | None = None) -> _Result:
    'The number of bits that are set.'
def Pow(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x to the power y.'
def PrefetchDataset(input_dataset: _Value, buffer_size: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', slack_period: int = 0, legacy_autotune: bool = True, buffer_size_min: int = 0, name: str | None = None) -> _Result:
    'The same dataset.'
def PreventGradient(input: _Value, message: str | bytes = '', name: str | None = None) -> _Result:
    'Its input; asking for a gradient through it is an error.'
def Print(input: _Value, data: _List[_Value], message: str | bytes = '', first_n: int = -1, summarize: int = 3, name: str | None = None) -> _Result:
    'Passes `input` on, and prints `data` to standard error.'
def PrintV2(input: _Value, output_stream: str | bytes = 'stderr', end: str | bytes = '\n', name: str | None = None) -> Operation | _t.Any:
    'Prints a string to standard output if `output_stream` says so, and else to standard error.'
def PrivateThreadPoolDataset(input_dataset: _Value, num_threads: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'The same dataset.'
def Prod(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The product over some axes.'
def Qr(input: _Value, full_matrices: bool = False, name: str | None = None) -> _t.Any:
    'A matrix with orthonormal columns and an upper triangular one, whose product is the input.'
def QuantizeAndDequantize(input: _Value, signed_input: bool = True, num_bits: int = 8, range_given: bool = False, input_min: float = ..., input_max: float = ..., name: str | None = None) -> _Result:
    'QuantizeAndDequantizeV2, with the range in attributes.'
def QuantizeAndDequantizeV2(input: _Value, input_min: _Value, input_max: _Value, signed_input: bool = True, num_bits: int = 8, range_given: bool = False, round_mode: str | bytes = 'HALF_TO_EVEN', narrow_range: bool = False, axis: int = -1, name: str | None = None) -> _Result:
    'Rounds to the multiples of a step that spreads `num_bits` over a range.'
def QuantizeAndDequantizeV3(input: _Value, input_min: _Value, input_max: _Value, num_bits: _Value, signed_input: bool = True, range_given: bool = True, narrow_range: bool = False, axis: int = -1, name: str | None = None) -> _Result:
    'QuantizeAndDequantizeV2, with `num_bits` as an input.'
def QuantizeAndDequantizeV4(input: _Value, input_min: _Value, input_max: _Value, signed_input: bool = True, num_bits: int = 8, range_given: bool = False, round_mode: str | bytes = 'HALF_TO_EVEN', narrow_range: bool = False, axis: int = -1, name: str | None = None) -> _Result:
    'QuantizeAndDequantizeV2, with no gradient outside the range.'
def QuantizeAndDequantizeV4Grad(gradients: _Value, input: _Value, input_min: _Value, input_max: _Value, axis: int = -1, name: str | None = None) -> _t.Any:
    'The gradients of QuantizeAndDequantizeV4. Those of the bounds are zero.'
def QuantizeDownAndShrinkRange(input: _Value, input_min: _Value, input_max: _Value, out_type: _t.Any, name: str | None = None) -> _t.Any:
    'Narrower codes, over the part of its range that the tensor uses.'
def QuantizeV2(input: _Value, min_range: _Value, max_range: _Value, T: _t.Any, mode: str | bytes = 'MIN_COMBINED', round_mode: str | bytes = 'HALF_AWAY_FROM_ZERO', narrow_range: bool = False, axis: int = -1, ensure_minimum_range: float = ..., name: str | None = None) -> _t.Any:
    'The codes of floats, and the range that was used, which includes zero.'
def QuantizedAdd(x: _Value, y: _Value, min_x: _Value, max_x: _Value, min_y: _Value, max_y: _Value, Toutput: _t.Any = ..., name: str | None = None) -> _t.Any:
    'x + y of bytes, in 32 bits.'
def QuantizedAvgPool(input: _Value, min_input: _Value, max_input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, name: str | None = None) -> _t.Any:
    'AvgPool, in the same range and without the fraction.'
def QuantizedBatchNormWithGlobalNormalization(t: _Value, t_min: _Value, t_max: _Value, m: _Value, m_min: _Value, m_max: _Value, v: _Value, v_min: _Value, v_max: _Value, beta: _Value, beta_min: _Value, beta_max: _Value, gamma: _Value, gamma_min: _Value, gamma_max: _Value, out_type: _t.Any, variance_epsilon: float, scale_after_normalization: bool, name: str | None = None) -> _t.Any:
    'Normalizes each channel by given moments, in fixed point.'
def QuantizedBiasAdd(input: _Value, bias: _Value, min_input: _Value, max_input: _Value, min_bias: _Value, max_bias: _Value, out_type: _t.Any, name: str | None = None) -> _t.Any:
    'BiasAdd of bytes, in 32 bits.'
def QuantizedConcat(concat_dim: _Value, values: _List[_Value], input_mins: _List[_Value], input_maxes: _List[_Value], name: str | None = None) -> _t.Any:
    "Concat, in a range that covers all the inputs'."
def QuantizedConv2D(input: _Value, filter: _Value, min_input: _Value, max_input: _Value, min_filter: _Value, max_filter: _Value, strides: _List[int], padding: str | bytes, out_type: _t.Any = ..., dilations: _List[int] = ..., name: str | None = None) -> _t.Any:
    'Conv2D of bytes, in 32 bits.'
def QuantizedInstanceNorm(x: _Value, x_min: _Value, x_max: _Value, output_range_given: bool = False, given_y_min: float = ..., given_y_max: float = ..., variance_epsilon: float = ..., min_separation: float = ..., name: str | None = None) -> _t.Any:
    'Normalizes each channel of each image by its own moments.'
def QuantizedMatMul(a: _Value, b: _Value, min_a: _Value, max_a: _Value, min_b: _Value, max_b: _Value, Toutput: _t.Any = ..., transpose_a: bool = False, transpose_b: bool = False, Tactivation: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The product of two matrices of bytes, in 32 bits.'
def QuantizedMaxPool(input: _Value, min_input: _Value, max_input: _Value, ksize: _List[int], strides: _List[int], padding: str | bytes, name: str | None = None) -> _t.Any:
    'MaxPool, in the same range.'
def QuantizedMul(x: _Value, y: _Value, min_x: _Value, max_x: _Value, min_y: _Value, max_y: _Value, Toutput: _t.Any = ..., name: str | None = None) -> _t.Any:
    'x * y of bytes, in 32 bits.'
def QuantizedRelu(features: _Value, min_features: _Value, max_features: _Value, out_type: _t.Any = ..., name: str | None = None) -> _t.Any:
    'Relu, in the same range.'
def QuantizedRelu6(features: _Value, min_features: _Value, max_features: _Value, out_type: _t.Any = ..., name: str | None = None) -> _t.Any:
    'Relu6, in the same range.'
def QuantizedReluX(features: _Value, max_value: _Value, min_features: _Value, max_features: _Value, out_type: _t.Any = ..., name: str | None = None) -> _t.Any:
    'Clips to between zero and `max_value`, in the same range.'
def QuantizedReshape(tensor: _Value, shape: _Value, input_min: _Value, input_max: _Value, name: str | None = None) -> _t.Any:
    'Reshape, in the same range.'
def QuantizedResizeBilinear(images: _Value, size: _Value, min: _Value, max: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _t.Any:
    'ResizeBilinear in fixed point, in the same range.'
def RFFT(input: _Value, fft_length: _Value, Tcomplex: _t.Any = ..., name: str | None = None) -> _Result:
    'The Fourier transform of a real signal, over the last axis.'
def RFFT2D(input: _Value, fft_length: _Value, Tcomplex: _t.Any = ..., name: str | None = None) -> _Result:
    'The Fourier transform of a real signal, over the last two axes.'
def RFFT3D(input: _Value, fft_length: _Value, Tcomplex: _t.Any = ..., name: str | None = None) -> _Result:
    'The Fourier transform of a real signal, over the last three axes.'
def RGBToHSV(images: _Value, name: str | None = None) -> _Result:
    'Red, green and blue as hue, saturation and value.'
def RaggedBincount(splits: _Value, values: _Value, size: _Value, weights: _Value, binary_output: bool = False, name: str | None = None) -> _Result:
    'DenseBincount of each row of a ragged matrix.'
def RaggedCountSparseOutput(splits: _Value, values: _Value, weights: _Value, binary_output: bool, minlength: int = -1, maxlength: int = -1, name: str | None = None) -> _t.Any:
    "DenseCountSparseOutput of a ragged tensor's rows."
def RaggedCross(ragged_values: _List[_Value], ragged_row_splits: _List[_Value], sparse_indices: _List[_Value], sparse_values: _List[_Value], sparse_shape: _List[_Value], dense_inputs: _List[_Value], input_order: str | bytes, hashed_output: bool, num_buckets: int, hash_key: int, out_values_type: _t.Any, out_row_splits_type: _t.Any, name: str | None = None) -> _t.Any:
    'The crosses of ragged, sparse and dense columns, taken in `input_order`, such as "RDS".'
def RaggedFillEmptyRows(value_rowids: _Value, values: _Value, nrows: _Value, default_value: _Value, name: str | None = None) -> _t.Any:
    'SparseFillEmptyRows, for values that each have the number of their row.'
def RaggedFillEmptyRowsGrad(reverse_index_map: _Value, grad_values: _Value, name: str | None = None) -> _t.Any:
    'The gradients of the values and of the default with which empty rows were filled.'
def RaggedGather(params_nested_splits: _List[_Value], params_dense_values: _Value, indices: _Value, OUTPUT_RAGGED_RANK: int, name: str | None = None) -> _t.Any:
    'The outermost rows at `indices`.'
def RaggedRange(starts: _Value, limits: _Value, deltas: _Value, Tsplits: _t.Any = ..., name: str | None = None) -> _t.Any:
    'A row of evenly spaced numbers for each start, limit and delta.'
def RaggedTensorFromVariant(encoded_ragged: _Value, input_ragged_rank: int, output_ragged_rank: int, Tvalues: _t.Any, Tsplits: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The ragged tensors in a tensor of variants, stacked along its axes.'
def RaggedTensorToSparse(rt_nested_splits: _List[_Value], rt_dense_values: _Value, name: str | None = None) -> _t.Any:
    'The same values as a sparse tensor.'
def RaggedTensorToTensor(shape: _Value, values: _Value, default_value: _Value, row_partition_tensors: _List[_Value], row_partition_types: _List[str | bytes], name: str | None = None) -> _Result:
    "Pads and cuts the rows to a dense shape, in which -1 takes the longest row's length."
def RaggedTensorToVariant(rt_nested_splits: _List[_Value], rt_dense_values: _Value, batched_input: bool, name: str | None = None) -> _Result:
    'A ragged tensor as one variant, or with `batched_input` as a vector of one for each row.'
def RandomGamma(shape: _Value, alpha: _Value, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Samples from the gamma distribution of each alpha.'
def RandomGammaGrad(alpha: _Value, sample: _Value, name: str | None = None) -> _Result:
    'The derivative by alpha of a sample from a gamma distribution.'
def RandomIndexShuffle(index: _Value, seed: _Value, max_index: _Value, rounds: int = 4, name: str | None = None) -> _Result:
    'Where a permutation of 0 to `max_index`, which follows from a seed, puts each index.'
def RandomPoisson(shape: _Value, rate: _Value, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Samples from the Poisson distribution of each rate.'
def RandomPoissonV2(shape: _Value, rate: _Value, seed: int = 0, seed2: int = 0, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Samples from the Poisson distribution of each rate, of any dtype.'
def RandomShuffle(value: _Value, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Its input, in a random order along the first axis.'
def RandomStandardNormal(shape: _Value, dtype: _t.Any, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Standard normal samples.'
def RandomUniform(shape: _Value, dtype: _t.Any, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Uniform samples from [0, 1).'
def RandomUniformInt(shape: _Value, minval: _Value, maxval: _Value, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Uniform integers from [minval, maxval).'
def Range(start: _Value, limit: _Value, delta: _Value, name: str | None = None) -> _Result:
    'The numbers from start, in steps of delta, up to but without limit.'
def RangeDataset(start: _Value, stop: _Value, step: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', replicate_on_split: bool = False, name: str | None = None) -> _Result:
    'The numbers of a range.'
def Rank(input: _Value, name: str | None = None) -> _Result:
    'The number of axes.'
def ReadFile(filename: _Value, name: str | None = None) -> _Result:
    'All of a file.'
def ReadVariableOp(resource: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    "The variable's value at this moment."
def Real(input: _Value, Tout: _t.Any = ..., name: str | None = None) -> _Result:
    'The real part.'
def RealDiv(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y.'
def Reciprocal(x: _Value, name: str | None = None) -> _Result:
    '1 / x.'
def ReciprocalGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Reciprocal, given its result y.'
def Recv(tensor_type: _t.Any, tensor_name: str | bytes, send_device: str | bytes, send_device_incarnation: int, recv_device: str | bytes, client_terminated: bool = False, name: str | None = None) -> _Result:
    'Waits for the tensor of the Send of the same `tensor_name`.'
def ReduceDataset(input_dataset: _Value, initial_state: _List[_Value], other_arguments: _List[_Value], f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', use_inter_op_parallelism: bool = True, name: str | None = None) -> list[_Result]:
    'The state, once `f` has been applied to it and each element in turn.'
def ReduceJoin(inputs: _Value, reduction_indices: _Value, keep_dims: bool = False, separator: str | bytes = '', name: str | None = None) -> _Result:
    'Joins the strings along some axes, the first one listed first.'
def RefEnter(data: _Value, frame_name: str | bytes, is_constant: bool = False, parallel_iterations: int = 10, name: str | None = None) -> _Result:
    'Passes `data` into a loop: to its first iteration, or to all if `is_constant`.'
def RefExit(data: _Value, name: str | None = None) -> _Result:
    'Passes `data` out of a loop.'
def RefIdentity(input: _Value, name: str | None = None) -> _Result:
    'The same reference.'
def RefMerge(inputs: _List[_Value], name: str | None = None) -> _t.Any:
    'The input that is alive, and its position.'
def RefNextIteration(data: _Value, name: str | None = None) -> _Result:
    "Passes `data` to the loop's next iteration."
def RefSelect(index: _Value, inputs: _List[_Value], name: str | None = None) -> _Result:
    'The reference at `index`.'
def RefSwitch(data: _Value, pred: _Value, name: str | None = None) -> _t.Any:
    'Passes `data` to the output that `pred` chooses; the other is dead.'
def RegexFullMatch(input: _Value, pattern: _Value, name: str | None = None) -> _Result:
    'Whether the pattern matches the whole of each string.'
def RegexReplace(input: _Value, pattern: _Value, rewrite: _Value, replace_global: bool = True, name: str | None = None) -> _Result:
    'Replaces each match, or the first, by `rewrite`, in which \\1 stands for the first group.'
def Relu(features: _Value, name: str | None = None) -> _Result:
    'max(x, 0).'
def Relu6(features: _Value, name: str | None = None) -> _Result:
    'x limited to the range from 0 to 6.'
def Relu6Grad(gradients: _Value, features: _Value, name: str | None = None) -> _Result:
    'The gradient of Relu6, given its features.'
def ReluGrad(gradients: _Value, features: _Value, name: str | None = None) -> _Result:
    'The gradient of Relu, given its features.'
def RemoteCall(target: _Value, args: _List[_Value], Tout: _List[_t.Any], f: _t.Any, name: str | None = None) -> list[_Result]:
    'Calls `f` where this node runs, whatever device `target` names.'
def RepeatDataset(input_dataset: _Value, count: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements `count` times over, or for ever if that is negative.'
def RequantizationRange(input: _Value, input_min: _Value, input_max: _Value, name: str | None = None) -> _t.Any:
    'The part of its range that a tensor uses, from zero or below.'
def Requantize(input: _Value, input_min: _Value, input_max: _Value, requested_output_min: _Value, requested_output_max: _Value, out_type: _t.Any, name: str | None = None) -> _t.Any:
    'Narrower codes, over a given range.'
def Reshape(tensor: _Value, shape: _Value, name: str | None = None) -> _Result:
    'The same elements in another shape, of which one size may be left as -1.'
def ResizeArea(images: _Value, size: _Value, align_corners: bool = False, name: str | None = None) -> _Result:
    'Resizes by averaging the area that each new pixel covers.'
def ResizeBicubic(images: _Value, size: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'Resizes by cubic convolution of the sixteen nearest pixels.'
def ResizeBicubicGrad(grads: _Value, original_image: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'The gradient of ResizeBicubic.'
def ResizeBilinear(images: _Value, size: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'Resizes by blending the four nearest pixels.'
def ResizeBilinearGrad(grads: _Value, original_image: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'The gradient of ResizeBilinear.'
def ResizeNearestNeighbor(images: _Value, size: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'Resizes by copying the nearest pixel.'
def ResizeNearestNeighborGrad(grads: _Value, size: _Value, align_corners: bool = False, half_pixel_centers: bool = False, name: str | None = None) -> _Result:
    'The gradient of ResizeNearestNeighbor, for images that had `size`.'
def ResourceApplyAdaMax(var: _Value, m: _Value, v: _Value, beta1_power: _Value, lr: _Value, beta1: _Value, beta2: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    "A step of AdaMax, which scales by a decaying maximum of the gradient's size."
def ResourceApplyAdadelta(var: _Value, accum: _Value, accum_update: _Value, lr: _Value, rho: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adadelta.'
def ResourceApplyAdagrad(var: _Value, accum: _Value, lr: _Value, grad: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> Operation | _t.Any:
    'A step scaled by the root of the sum of squared gradients.'
def ResourceApplyAdagradV2(var: _Value, accum: _Value, lr: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> Operation | _t.Any:
    'A step of Adagrad, with `epsilon` added to the divisor.'
def ResourceApplyAdam(var: _Value, m: _Value, v: _Value, beta1_power: _Value, beta2_power: _Value, lr: _Value, beta1: _Value, beta2: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adam.'
def ResourceApplyAdamWithAmsgrad(var: _Value, m: _Value, v: _Value, vhat: _Value, beta1_power: _Value, beta2_power: _Value, lr: _Value, beta1: _Value, beta2: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adam, scaled by the largest second moment so far.'
def ResourceApplyCenteredRMSProp(var: _Value, mg: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    "A step scaled by the gradient's recent standard deviation."
def ResourceApplyFtrl(var: _Value, accum: _Value, linear: _Value, grad: _Value, lr: _Value, l1: _Value, l2: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Follow The Regularized Leader.'
def ResourceApplyFtrlV2(var: _Value, accum: _Value, linear: _Value, grad: _Value, lr: _Value, l1: _Value, l2: _Value, l2_shrinkage: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Follow The Regularized Leader, with L2 shrinkage of the gradient.'
def ResourceApplyGradientDescent(var: _Value, alpha: _Value, delta: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step against the gradient.'
def ResourceApplyKerasMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step along a decaying sum of past steps.'
def ResourceApplyMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step along a decaying sum of gradients.'
def ResourceApplyProximalAdagrad(var: _Value, accum: _Value, lr: _Value, l1: _Value, l2: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adagrad, with L1 and L2 shrinkage.'
def ResourceApplyProximalGradientDescent(var: _Value, alpha: _Value, l1: _Value, l2: _Value, delta: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step against the gradient, with L1 and L2 shrinkage.'
def ResourceApplyRMSProp(var: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    "A step scaled by the gradient's recent root mean square."
def ResourceCountUpTo(resource: _Value, limit: int, T: _t.Any, name: str | None = None) -> _Result:
    'Adds 1 to a scalar variable that is below `limit`, and gives its value from before.'
def ResourceGather(resource: _Value, indices: _Value, dtype: _t.Any, batch_dims: int = 0, validate_indices: bool = True, name: str | None = None) -> _Result:
    "The variable's slices at `indices`, along the axis after the first `batch_dims`."
def ResourceGatherNd(resource: _Value, indices: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    "The variable's elements or slices at the coordinates along the last axis of `indices`."
def ResourceScatterAdd(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (add) into the variable's rows at `indices`."
def ResourceScatterDiv(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (divide) into the variable's rows at `indices`."
def ResourceScatterMax(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (maximum) into the variable's rows at `indices`."
def ResourceScatterMin(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (minimum) into the variable's rows at `indices`."
def ResourceScatterMul(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (multiply) into the variable's rows at `indices`."
def ResourceScatterNdAdd(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> Operation | _t.Any:
    'Combines `updates` (add) into the variable at the coordinates in `indices`.'
def ResourceScatterNdMax(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> Operation | _t.Any:
    'Combines `updates` (maximum) into the variable at the coordinates in `indices`.'
def ResourceScatterNdMin(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> Operation | _t.Any:
    'Combines `updates` (minimum) into the variable at the coordinates in `indices`.'
def ResourceScatterNdSub(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> Operation | _t.Any:
    'Combines `updates` (subtract) into the variable at the coordinates in `indices`.'
def ResourceScatterNdUpdate(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> Operation | _t.Any:
    'Combines `updates` (assign) into the variable at the coordinates in `indices`.'
def ResourceScatterSub(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (subtract) into the variable's rows at `indices`."
def ResourceScatterUpdate(resource: _Value, indices: _Value, updates: _Value, name: str | None = None) -> Operation | _t.Any:
    "Combines `updates` (assign) into the variable's rows at `indices`."
def ResourceSparseApplyAdadelta(var: _Value, accum: _Value, accum_update: _Value, lr: _Value, rho: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adadelta, on the rows at `indices`.'
def ResourceSparseApplyAdagrad(var: _Value, accum: _Value, lr: _Value, grad: _Value, indices: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> Operation | _t.Any:
    'A step scaled by the root of the sum of squared gradients, on the rows at `indices`.'
def ResourceSparseApplyAdagradV2(var: _Value, accum: _Value, lr: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> Operation | _t.Any:
    'A step of Adagrad, with `epsilon` added to the divisor, on the rows at `indices`.'
def ResourceSparseApplyCenteredRMSProp(var: _Value, mg: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    "A step scaled by the gradient's recent standard deviation, on the rows at `indices`."
def ResourceSparseApplyFtrl(var: _Value, accum: _Value, linear: _Value, grad: _Value, indices: _Value, lr: _Value, l1: _Value, l2: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Follow The Regularized Leader, on the rows at `indices`.'
def ResourceSparseApplyFtrlV2(var: _Value, accum: _Value, linear: _Value, grad: _Value, indices: _Value, lr: _Value, l1: _Value, l2: _Value, l2_shrinkage: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Follow The Regularized Leader, with L2 shrinkage of the gradient, on the rows at `indices`.'
def ResourceSparseApplyKerasMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, indices: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step along a decaying sum of past steps, on the rows at `indices`.'
def ResourceSparseApplyMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, indices: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step along a decaying sum of gradients, on the rows at `indices`.'
def ResourceSparseApplyProximalAdagrad(var: _Value, accum: _Value, lr: _Value, l1: _Value, l2: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step of Adagrad, with L1 and L2 shrinkage, on the rows at `indices`.'
def ResourceSparseApplyProximalGradientDescent(var: _Value, alpha: _Value, l1: _Value, l2: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    'A step against the gradient, with L1 and L2 shrinkage, on the rows at `indices`.'
def ResourceSparseApplyRMSProp(var: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> Operation | _t.Any:
    "A step scaled by the gradient's recent root mean square, on the rows at `indices`."
def ResourceStridedSliceAssign(ref: _Value, begin: _Value, end: _Value, strides: _Value, value: _Value, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, name: str | None = None) -> Operation | _t.Any:
    'Puts `value` in a strided slice of the variable.'
def RestoreV2(prefix: _Value, tensor_names: _Value, shape_and_slices: _Value, dtypes: _List[_t.Any], name: str | None = None) -> list[_Result]:
    'Reads tensors, or slices of them, from a checkpoint.'
def Reverse(tensor: _Value, dims: _Value, name: str | None = None) -> _Result:
    'Reverses the axes for which `dims` is true.'
def ReverseSequence(input: _Value, seq_lengths: _Value, seq_dim: int, batch_dim: int = 0, name: str | None = None) -> _Result:
    'Reverses the first `seq_lengths[i]` steps of each sequence i in a batch.'
def ReverseV2(tensor: _Value, axis: _Value, name: str | None = None) -> _Result:
    'Reverses the listed axes.'
def RewriteDataset(input_dataset: _Value, rewrite_name: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], name: str | None = None) -> _Result:
    'The same dataset.'
def RightShift(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x >> y, with y limited to the places that x has.'
def Rint(x: _Value, name: str | None = None) -> _Result:
    'The nearest whole number; halves go to the even one.'
def RngReadAndSkip(resource: _Value, alg: _Value, delta: _Value, name: str | None = None) -> _Result:
    "A generator's counter and key. Its variable then moves on past `delta` samples."
def RngSkip(resource: _Value, algorithm: _Value, delta: _Value, name: str | None = None) -> Operation | _t.Any:
    "Moves a generator's variable on past `delta` samples."
def Roll(input: _Value, shift: _Value, axis: _Value, name: str | None = None) -> _Result:
    'Shifts elements along axes; those that leave at one end come back at the other.'
def Round(x: _Value, name: str | None = None) -> _Result:
    'The nearest whole number; halves go to the even one.'
def Rsqrt(x: _Value, name: str | None = None) -> _Result:
    '1 / sqrt(x).'
def RsqrtGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Rsqrt, given its result y.'
def SampleDistortedBoundingBox(image_size: _Value, bounding_boxes: _Value, seed: int = 0, seed2: int = 0, min_object_covered: float = ..., aspect_ratio_range: _List[float] = ..., area_range: _List[float] = ..., max_attempts: int = 100, use_image_if_no_bounding_boxes: bool = False, name: str | None = None) -> _t.Any:
    'A random crop that covers enough of one of the boxes: for Slice, and as a box.'
def SampleDistortedBoundingBoxV2(image_size: _Value, bounding_boxes: _Value, min_object_covered: _Value, seed: int = 0, seed2: int = 0, aspect_ratio_range: _List[float] = ..., area_range: _List[float] = ..., max_attempts: int = 100, use_image_if_no_bounding_boxes: bool = False, name: str | None = None) -> _t.Any:
    'SampleDistortedBoundingBox whose share to cover is an input.'
def SaveV2(prefix: _Value, tensor_names: _Value, shape_and_slices: _Value, tensors: _List[_Value], name: str | None = None) -> Operation | _t.Any:
    'Writes tensors, or slices of larger ones, to a checkpoint.'
def ScalarSummary(tags: _Value, values: _Value, name: str | None = None) -> _Result:
    'A Summary with one number for each tag.'
def ScaleAndTranslate(images: _Value, size: _Value, scale: _Value, translation: _Value, kernel_type: str | bytes = 'lanczos3', antialias: bool = True, name: str | None = None) -> _Result:
    'Scales and shifts images through a filter, which `antialias` widens when they shrink.'
def ScaleAndTranslateGrad(grads: _Value, original_image: _Value, scale: _Value, translation: _Value, kernel_type: str | bytes = 'lanczos3', antialias: bool = True, name: str | None = None) -> _Result:
    'The gradient of ScaleAndTranslate by its images.'
def ScanDataset(input_dataset: _Value, initial_state: _List[_Value], other_arguments: _List[_Value], f: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', preserve_cardinality: bool = False, use_default_device: bool = True, name: str | None = None) -> _Result:
    'What `f` gives for each element, after the state that it hands to its next call.'
def ScatterAdd(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (add) into the variable's rows at `indices`."
def ScatterDiv(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (divide) into the variable's rows at `indices`."
def ScatterMax(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (maximum) into the variable's rows at `indices`."
def ScatterMin(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (minimum) into the variable's rows at `indices`."
def ScatterMul(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (multiply) into the variable's rows at `indices`."
def ScatterNd(indices: _Value, updates: _Value, shape: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Zeros of the given shape, with `updates` added (strings: joined) at the coordinates given.'
def ScatterNdAdd(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Combines `updates` (add) into the variable at the coordinates in `indices`.'
def ScatterNdMax(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Combines `updates` (maximum) into the variable at the coordinates in `indices`.'
def ScatterNdMin(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Combines `updates` (minimum) into the variable at the coordinates in `indices`.'
def ScatterNdNonAliasingAdd(input: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'An older name for TensorScatterAdd.'
def ScatterNdSub(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Combines `updates` (subtract) into the variable at the coordinates in `indices`.'
def ScatterNdUpdate(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'Combines `updates` (assign) into the variable at the coordinates in `indices`.'
def ScatterSub(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "Combines `updates` (subtract) into the variable's rows at `indices`."
def ScatterUpdate(ref: _Value, indices: _Value, updates: _Value, use_locking: bool = True, name: str | None = None) -> _Result:
    "Combines `updates` (assign) into the variable's rows at `indices`."
def SegmentMax(data: _Value, segment_ids: _Value, name: str | None = None) -> _Result:
    'The maximum of each run of rows that share an id; the ids are sorted.'
def SegmentMaxV2(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The maximum of the slices with each id below `num_segments`; negative ids are left out.'
def SegmentMean(data: _Value, segment_ids: _Value, name: str | None = None) -> _Result:
    'The mean of each run of rows that share an id; the ids are sorted.'
def SegmentMin(data: _Value, segment_ids: _Value, name: str | None = None) -> _Result:
    'The minimum of each run of rows that share an id; the ids are sorted.'
def SegmentMinV2(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The minimum of the slices with each id below `num_segments`; negative ids are left out.'
def SegmentProd(data: _Value, segment_ids: _Value, name: str | None = None) -> _Result:
    'The product of each run of rows that share an id; the ids are sorted.'
def SegmentProdV2(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The product of the slices with each id below `num_segments`; negative ids are left out.'
def SegmentSum(data: _Value, segment_ids: _Value, name: str | None = None) -> _Result:
    'The sum of each run of rows that share an id; the ids are sorted.'
def SegmentSumV2(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The sum of the slices with each id below `num_segments`; negative ids are left out.'
def Select(condition: _Value, x: _Value, y: _Value, name: str | None = None) -> _Result:
    't where the condition holds, else e. It may be one condition for all, or one for each row.'
def SelectV2(condition: _Value, t: _Value, e: _Value, name: str | None = None) -> _Result:
    't where the condition holds, else e; all three are broadcast.'
def SelfAdjointEig(input: _Value, name: str | None = None) -> _Result:
    'A row of the eigenvalues of a self-adjoint matrix, each above its eigenvector.'
def SelfAdjointEigV2(input: _Value, compute_v: bool = True, name: str | None = None) -> _t.Any:
    "The rising eigenvalues, and the eigenvectors, of a self-adjoint matrix's lower triangle."
def Selu(features: _Value, name: str | None = None) -> _Result:
    'Elu, scaled so that it keeps a mean of 0 and a variance of 1.'
def SeluGrad(gradients: _Value, outputs: _Value, name: str | None = None) -> _Result:
    'The gradient of Selu, given its outputs.'
def Send(tensor: _Value, tensor_name: str | bytes, send_device: str | bytes, send_device_incarnation: int, recv_device: str | bytes, client_terminated: bool = False, name: str | None = None) -> Operation | _t.Any:
    'Sends a tensor to the Recv of the same `tensor_name`, without waiting for it.'
def SerializeManySparse(sparse_indices: _Value, sparse_values: _Value, sparse_shape: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'SerializeSparse for each row of a sparse tensor.'
def SerializeSparse(sparse_indices: _Value, sparse_values: _Value, sparse_shape: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The three parts of a sparse tensor, each as a string or a variant.'
def SerializeTensor(tensor: _Value, name: str | None = None) -> _Result:
    'The tensor as a TensorProto.'
def SetSize(set_indices: _Value, set_values: _Value, set_shape: _Value, validate_indices: bool = True, name: str | None = None) -> _Result:
    'The number of distinct values in each row.'
def Shape(input: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The size of each axis.'
def ShapeN(input: _List[_Value], out_type: _t.Any = ..., name: str | None = None) -> list[_Result]:
    'The shape of each input.'
def ShardedFilename(basename: _Value, shard: _Value, num_shards: _Value, name: str | None = None) -> _Result:
    'The name of one shard, such as "model-00001-of-00004".'
def ShardedFilespec(basename: _Value, num_shards: _Value, name: str | None = None) -> _Result:
    'The pattern that matches the names of all shards.'
def Sigmoid(x: _Value, name: str | None = None) -> _Result:
    '1 / (1 + exp(-x)).'
def SigmoidGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Sigmoid, given its result y.'
def Sign(x: _Value, name: str | None = None) -> _Result:
    'x / |x|, and 0 at 0.'
def Sin(x: _Value, name: str | None = None) -> _Result:
    'The sine.'
def Sinh(x: _Value, name: str | None = None) -> _Result:
    'The hyperbolic sine.'
def Size(input: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The number of elements.'
def SkipDataset(input_dataset: _Value, count: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements after the first `count`, or none if that is negative.'
def Slice(input: _Value, begin: _Value, size: _Value, name: str | None = None) -> _Result:
    'The block of a given size that starts at `begin`; a size of -1 takes the rest.'
def Snapshot(input: _Value, name: str | None = None) -> _Result:
    'A copy of its input.'
def SobolSample(dim: _Value, num_results: _Value, skip: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    "Points of Sobol's sequence, after the origin and `skip` more. It needs SciPy."
def Softmax(logits: _Value, name: str | None = None) -> _Result:
    'Exponentials, scaled to sum to 1 along the last axis.'
def SoftmaxCrossEntropyWithLogits(features: _Value, labels: _Value, name: str | None = None) -> _t.Any:
    "Each row's cross entropy between `labels` and the softmax of `features`, and its gradient."
def Softplus(features: _Value, name: str | None = None) -> _Result:
    'log(1 + exp(x)).'
def SoftplusGrad(gradients: _Value, features: _Value, name: str | None = None) -> _Result:
    'The gradient of Softplus, given its features.'
def Softsign(features: _Value, name: str | None = None) -> _Result:
    'x / (1 + |x|).'
def SoftsignGrad(gradients: _Value, features: _Value, name: str | None = None) -> _Result:
    'The gradient of Softsign, given its features.'
def SpaceToBatch(input: _Value, paddings: _Value, block_size: int, name: str | None = None) -> _Result:
    'SpaceToBatchND for images and square blocks.'
def SpaceToBatchND(input: _Value, block_shape: _Value, paddings: _Value, name: str | None = None) -> _Result:
    'Pads the spatial axes, then makes a batch entry of each position within a block.'
def SpaceToDepth(input: _Value, block_size: int, data_format: str | bytes = 'NHWC', name: str | None = None) -> _Result:
    'Moves each square block of pixels into the channels of one pixel.'
def SparseAdd(a_indices: _Value, a_values: _Value, a_shape: _Value, b_indices: _Value, b_values: _Value, b_shape: _Value, thresh: _Value, name: str | None = None) -> _t.Any:
    'The sum of two sparse tensors. Where both have an entry, a sum below `thresh` is dropped.'
def SparseAddGrad(backprop_val_grad: _Value, a_indices: _Value, b_indices: _Value, sum_indices: _Value, name: str | None = None) -> _t.Any:
    "The gradients of SparseAdd's values."
def SparseApplyAdadelta(var: _Value, accum: _Value, accum_update: _Value, lr: _Value, rho: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step of Adadelta, on the rows at `indices`.'
def SparseApplyAdagrad(var: _Value, accum: _Value, lr: _Value, grad: _Value, indices: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> _Result:
    'A step scaled by the root of the sum of squared gradients, on the rows at `indices`.'
def SparseApplyAdagradV2(var: _Value, accum: _Value, lr: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, update_slots: bool = True, name: str | None = None) -> _Result:
    'A step of Adagrad, with `epsilon` added to the divisor, on the rows at `indices`.'
def SparseApplyCenteredRMSProp(var: _Value, mg: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "A step scaled by the gradient's recent standard deviation, on the rows at `indices`."
def SparseApplyFtrl(var: _Value, accum: _Value, linear: _Value, grad: _Value, indices: _Value, lr: _Value, l1: _Value, l2: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> _Result:
    'A step of Follow The Regularized Leader, on the rows at `indices`.'
def SparseApplyFtrlV2(var: _Value, accum: _Value, linear: _Value, grad: _Value, indices: _Value, lr: _Value, l1: _Value, l2: _Value, l2_shrinkage: _Value, lr_power: _Value, use_locking: bool = False, multiply_linear_by_lr: bool = False, name: str | None = None) -> _Result:
    'A step of Follow The Regularized Leader, with L2 shrinkage of the gradient, on the rows at `indices`.'
def SparseApplyMomentum(var: _Value, accum: _Value, lr: _Value, grad: _Value, indices: _Value, momentum: _Value, use_locking: bool = False, use_nesterov: bool = False, name: str | None = None) -> _Result:
    'A step along a decaying sum of gradients, on the rows at `indices`.'
def SparseApplyProximalAdagrad(var: _Value, accum: _Value, lr: _Value, l1: _Value, l2: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step of Adagrad, with L1 and L2 shrinkage, on the rows at `indices`.'
def SparseApplyProximalGradientDescent(var: _Value, alpha: _Value, l1: _Value, l2: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    'A step against the gradient, with L1 and L2 shrinkage, on the rows at `indices`.'
def SparseApplyRMSProp(var: _Value, ms: _Value, mom: _Value, lr: _Value, rho: _Value, momentum: _Value, epsilon: _Value, grad: _Value, indices: _Value, use_locking: bool = False, name: str | None = None) -> _Result:
    "A step scaled by the gradient's recent root mean square, on the rows at `indices`."
def SparseBincount(indices: _Value, values: _Value, dense_shape: _Value, size: _Value, weights: _Value, binary_output: bool = False, name: str | None = None) -> _Result:
    'DenseBincount of the entries of a sparse vector or matrix.'
def SparseConcat(indices: _List[_Value], values: _List[_Value], shapes: _List[_Value], concat_dim: int, name: str | None = None) -> _t.Any:
    'Joins sparse tensors along an axis.'
def SparseCountSparseOutput(indices: _Value, values: _Value, dense_shape: _Value, weights: _Value, binary_output: bool, minlength: int = -1, maxlength: int = -1, name: str | None = None) -> _t.Any:
    "DenseCountSparseOutput of a sparse tensor's entries."
def SparseCross(indices: _List[_Value], values: _List[_Value], shapes: _List[_Value], dense_inputs: _List[_Value], hashed_output: bool, num_buckets: int, hash_key: int, out_type: _t.Any, internal_type: _t.Any, name: str | None = None) -> _t.Any:
    'The crosses of sparse and dense columns, joined by "_X_" or hashed.'
def SparseCrossHashed(indices: _List[_Value], values: _List[_Value], shapes: _List[_Value], dense_inputs: _List[_Value], num_buckets: _Value, strong_hash: _Value, salt: _Value, name: str | None = None) -> _t.Any:
    'The crosses of sparse and dense columns, hashed by FarmHash or by SipHash with `salt`.'
def SparseCrossV2(indices: _List[_Value], values: _List[_Value], shapes: _List[_Value], dense_inputs: _List[_Value], sep: _Value, name: str | None = None) -> _t.Any:
    'The crosses of sparse and dense columns, joined by `sep`.'
def SparseDenseCwiseAdd(sp_indices: _Value, sp_values: _Value, sp_shape: _Value, dense: _Value, name: str | None = None) -> _Result:
    'Each sparse value plus the element of `dense`, broadcast, at its place.'
def SparseDenseCwiseDiv(sp_indices: _Value, sp_values: _Value, sp_shape: _Value, dense: _Value, name: str | None = None) -> _Result:
    'Each sparse value over the element of `dense`, broadcast, at its place.'
def SparseDenseCwiseMul(sp_indices: _Value, sp_values: _Value, sp_shape: _Value, dense: _Value, name: str | None = None) -> _Result:
    'Each sparse value times the element of `dense`, broadcast, at its place.'
def SparseFillEmptyRows(indices: _Value, values: _Value, dense_shape: _Value, default_value: _Value, name: str | None = None) -> _t.Any:
    'Gives each empty row one default entry, and says where the other entries went.'
def SparseFillEmptyRowsGrad(reverse_index_map: _Value, grad_values: _Value, name: str | None = None) -> _t.Any:
    'The gradients of the values and of the default with which empty rows were filled.'
def SparseMatMul(a: _Value, b: _Value, transpose_a: bool = False, transpose_b: bool = False, a_is_sparse: bool = False, b_is_sparse: bool = False, name: str | None = None) -> _Result:
    'The product of two dense matrices, which are said to have many zeros.'
def SparseMatrixAdd(a: _Value, b: _Value, alpha: _Value, beta: _Value, name: str | None = None) -> _Result:
    'alpha * a + beta * b.'
def SparseMatrixMatMul(a: _Value, b: _Value, transpose_a: bool = False, transpose_b: bool = False, adjoint_a: bool = False, adjoint_b: bool = False, transpose_output: bool = False, conjugate_output: bool = False, name: str | None = None) -> _Result:
    'The product of a sparse matrix and a dense one.'
def SparseMatrixMul(a: _Value, b: _Value, name: str | None = None) -> _Result:
    'Each entry times the element of `b`, broadcast, at its place.'
def SparseMatrixNNZ(sparse_matrix: _Value, name: str | None = None) -> _Result:
    'The number of entries of each matrix.'
def SparseMatrixSoftmax(logits: _Value, type: _t.Any, name: str | None = None) -> _Result:
    "The softmax of each row's entries."
def SparseMatrixSparseMatMul(a: _Value, b: _Value, type: _t.Any, transpose_a: bool = False, transpose_b: bool = False, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None) -> _Result:
    'The product of two sparse matrices.'
def SparseMatrixTranspose(input: _Value, type: _t.Any, conjugate: bool = False, name: str | None = None) -> _Result:
    'Swaps rows and columns.'
def SparseMatrixZeros(dense_shape: _Value, type: _t.Any, name: str | None = None) -> _Result:
    'A sparse matrix without entries.'
def SparseReduceMax(input_indices: _Value, input_values: _Value, input_shape: _Value, reduction_axes: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    "The largest of a sparse tensor's entries over some axes, or 0 where there are none."
def SparseReduceMaxSparse(input_indices: _Value, input_values: _Value, input_shape: _Value, reduction_axes: _Value, keep_dims: bool = False, name: str | None = None) -> _t.Any:
    "The largest of a sparse tensor's entries over some axes, as a sparse tensor."
def SparseReduceSum(input_indices: _Value, input_values: _Value, input_shape: _Value, reduction_axes: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The dense sum of a sparse tensor over some axes.'
def SparseReduceSumSparse(input_indices: _Value, input_values: _Value, input_shape: _Value, reduction_axes: _Value, keep_dims: bool = False, name: str | None = None) -> _t.Any:
    'The sparse sum of a sparse tensor over some axes.'
def SparseReorder(input_indices: _Value, input_values: _Value, input_shape: _Value, name: str | None = None) -> _t.Any:
    'Sorts the entries into row-major order.'
def SparseReshape(input_indices: _Value, input_shape: _Value, new_shape: _Value, name: str | None = None) -> _t.Any:
    "The entries' coordinates in another dense shape, of which one size may be left as -1."
def SparseSegmentMean(data: _Value, indices: _Value, segment_ids: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The mean of each segment of the rows that `indices` picks.'
def SparseSegmentMeanGrad(grad: _Value, indices: _Value, segment_ids: _Value, output_dim0: _Value, name: str | None = None) -> _Result:
    'The gradient of the mean of segments of picked rows.'
def SparseSegmentMeanGradV2(grad: _Value, indices: _Value, segment_ids: _Value, dense_output_dim0: _Value, name: str | None = None) -> _t.Any:
    'The gradient of the mean of segments of picked rows, for those rows alone.'
def SparseSegmentMeanWithNumSegments(data: _Value, indices: _Value, segment_ids: _Value, num_segments: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The mean of each of `num_segments` segments of the rows that `indices` picks.'
def SparseSegmentSqrtN(data: _Value, indices: _Value, segment_ids: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The sum, over the square root of the count, of each segment of the rows that `indices` picks.'
def SparseSegmentSqrtNGrad(grad: _Value, indices: _Value, segment_ids: _Value, output_dim0: _Value, name: str | None = None) -> _Result:
    'The gradient of the sum, over the square root of the count, of segments of picked rows.'
def SparseSegmentSqrtNGradV2(grad: _Value, indices: _Value, segment_ids: _Value, dense_output_dim0: _Value, name: str | None = None) -> _t.Any:
    'The gradient of the sum, over the square root of the count, of segments of picked rows, for those rows alone.'
def SparseSegmentSqrtNWithNumSegments(data: _Value, indices: _Value, segment_ids: _Value, num_segments: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The sum, over the square root of the count, of each of `num_segments` segments of the rows that `indices` picks.'
def SparseSegmentSum(data: _Value, indices: _Value, segment_ids: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The sum of each segment of the rows that `indices` picks.'
def SparseSegmentSumGrad(grad: _Value, indices: _Value, segment_ids: _Value, output_dim0: _Value, name: str | None = None) -> _Result:
    'The gradient of the sum of segments of picked rows.'
def SparseSegmentSumGradV2(grad: _Value, indices: _Value, segment_ids: _Value, dense_output_dim0: _Value, name: str | None = None) -> _t.Any:
    'The gradient of the sum of segments of picked rows, for those rows alone.'
def SparseSegmentSumWithNumSegments(data: _Value, indices: _Value, segment_ids: _Value, num_segments: _Value, sparse_gradient: bool = False, name: str | None = None) -> _Result:
    'The sum of each of `num_segments` segments of the rows that `indices` picks.'
def SparseSlice(indices: _Value, values: _Value, shape: _Value, start: _Value, size: _Value, name: str | None = None) -> _t.Any:
    "The entries in a box, which is cut off at the tensor's end."
def SparseSliceGrad(backprop_val_grad: _Value, input_indices: _Value, input_start: _Value, output_indices: _Value, name: str | None = None) -> _Result:
    "The gradient of SparseSlice's values."
def SparseSoftmax(sp_indices: _Value, sp_values: _Value, sp_shape: _Value, name: str | None = None) -> _Result:
    'The softmax of the entries along the last axis, in row-major order.'
def SparseSoftmaxCrossEntropyWithLogits(features: _Value, labels: _Value, name: str | None = None) -> _t.Any:
    'SoftmaxCrossEntropyWithLogits where each label is the number of a class.'
def SparseSparseMaximum(a_indices: _Value, a_values: _Value, a_shape: _Value, b_indices: _Value, b_values: _Value, b_shape: _Value, name: str | None = None) -> _t.Any:
    'The maximum wherever either tensor has an entry. A missing one counts as 0.'
def SparseSparseMinimum(a_indices: _Value, a_values: _Value, a_shape: _Value, b_indices: _Value, b_values: _Value, b_shape: _Value, name: str | None = None) -> _t.Any:
    'The minimum wherever either tensor has an entry. A missing one counts as 0.'
def SparseSplit(axis: _Value, indices: _Value, values: _Value, shape: _Value, num_split: int, name: str | None = None) -> _t.Any:
    'Cuts along an axis. Where that does not come out even, the first parts are one larger.'
def SparseTensorDenseAdd(a_indices: _Value, a_values: _Value, a_shape: _Value, b: _Value, name: str | None = None) -> _Result:
    'The dense sum of a sparse tensor and a dense one of the same shape.'
def SparseTensorDenseMatMul(a_indices: _Value, a_values: _Value, a_shape: _Value, b: _Value, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None) -> _Result:
    'The product of a sparse matrix and a dense one.'
def SparseTensorToCSRSparseMatrix(indices: _Value, values: _Value, dense_shape: _Value, name: str | None = None) -> _Result:
    'A sparse tensor of rank 2 or 3 as a sparse matrix.'
def SparseToDense(sparse_indices: _Value, output_shape: _Value, sparse_values: _Value, default_value: _Value, validate_indices: bool = True, name: str | None = None) -> _Result:
    'A tensor with values at the given coordinates, and a default elsewhere.'
def SparseToSparseSetOperation(set1_indices: _Value, set1_values: _Value, set1_shape: _Value, set2_indices: _Value, set2_values: _Value, set2_shape: _Value, set_operation: str | bytes, validate_indices: bool = True, name: str | None = None) -> _t.Any:
    'The sorted union, intersection or difference of each pair of rows.'
def Spence(x: _Value, name: str | None = None) -> _Result:
    "Spence's function, the dilogarithm of 1 - x."
def Split(axis: _Value, value: _Value, num_split: int, name: str | None = None) -> list[_Result]:
    'Cuts an axis into equal parts.'
def SplitV(value: _Value, size_splits: _Value, axis: _Value, num_split: int, name: str | None = None) -> list[_Result]:
    'Cuts an axis into parts of the given sizes, of which one may be left as -1.'
def Sqrt(x: _Value, name: str | None = None) -> _Result:
    'The square root.'
def SqrtGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Sqrt, given its result y.'
def Square(x: _Value, name: str | None = None) -> _Result:
    'x * x.'
def SquaredDifference(x: _Value, y: _Value, name: str | None = None) -> _Result:
    '|x - y| squared.'
def Squeeze(input: _Value, axis: _List[int] = ..., name: str | None = None) -> _Result:
    'Drops the listed axes of size 1, or all such axes if none is listed.'
def Stack(elem_type: _t.Any, stack_name: str | bytes = '', name: str | None = None) -> _Result:
    'A new stack.'
def StackClose(handle: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees the elements.'
def StackCloseV2(handle: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees the elements.'
def StackPop(handle: _Value, elem_type: _t.Any, name: str | None = None) -> _Result:
    'Takes the element that was pushed last.'
def StackPopV2(handle: _Value, elem_type: _t.Any, name: str | None = None) -> _Result:
    'Takes the element that was pushed last.'
def StackPush(handle: _Value, elem: _Value, swap_memory: bool = False, name: str | None = None) -> _Result:
    'Pushes `elem`, and passes it on.'
def StackPushV2(handle: _Value, elem: _Value, swap_memory: bool = False, name: str | None = None) -> _Result:
    'Pushes `elem`, and passes it on.'
def StackV2(max_size: _Value, elem_type: _t.Any, stack_name: str | bytes = '', name: str | None = None) -> _Result:
    'A new stack for at most `max_size` elements, or any number if that is negative.'
def StatefulPartitionedCall(args: _List[_Value], Tout: _List[_t.Any], f: _t.Any, config: str | bytes = '', config_proto: str | bytes = '', executor_type: str | bytes = '', name: str | None = None) -> list[_Result]:
    'Calls the function `f`.'
def StatefulRandomBinomial(resource: _Value, algorithm: _Value, shape: _Value, counts: _Value, probs: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Samples from binomial distributions, from a generator.'
def StatefulStandardNormalV2(resource: _Value, algorithm: _Value, shape: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples, from a generator.'
def StatefulTruncatedNormal(resource: _Value, algorithm: _Value, shape: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples between -2 and 2, from a generator.'
def StatefulUniform(resource: _Value, algorithm: _Value, shape: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Uniform samples from [0, 1), from a generator.'
def StatefulUniformFullInt(resource: _Value, algorithm: _Value, shape: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    "Uniform integers over the dtype's whole range, from a generator."
def StatefulUniformInt(resource: _Value, algorithm: _Value, shape: _Value, minval: _Value, maxval: _Value, name: str | None = None) -> _Result:
    'Uniform integers from [minval, maxval), from a generator.'
def StatelessCase(branch_index: _Value, input: _List[_Value], Tout: _List[_t.Any], branches: _List[_t.Any], output_shapes: _List[_t.Any] = ..., name: str | None = None) -> list[_Result]:
    'Calls the branch at `branch_index`, or the last if that is out of range.'
def StatelessIf(cond: _Value, input: _List[_Value], Tout: _List[_t.Any], then_branch: _t.Any, else_branch: _t.Any, output_shapes: _List[_t.Any] = ..., name: str | None = None) -> list[_Result]:
    'Calls `then_branch` if `cond` is a nonzero scalar or any other non-empty tensor.'
def StatelessMultinomial(logits: _Value, num_samples: _Value, seed: _Value, output_dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Multinomial, from a seed.'
def StatelessParameterizedTruncatedNormal(shape: _Value, seed: _Value, means: _Value, stddevs: _Value, minvals: _Value, maxvals: _Value, name: str | None = None) -> _Result:
    'Normal samples between bounds, from a seed.'
def StatelessRandomBinomial(shape: _Value, seed: _Value, counts: _Value, probs: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Samples from binomial distributions, from a seed.'
def StatelessRandomGammaV2(shape: _Value, seed: _Value, alpha: _Value, name: str | None = None) -> _Result:
    'Samples from gamma distributions, from a seed.'
def StatelessRandomGammaV3(shape: _Value, key: _Value, counter: _Value, alg: _Value, alpha: _Value, name: str | None = None) -> _Result:
    'Samples from gamma distributions, from a key and a counter.'
def StatelessRandomGetAlg(name: str | None = None) -> _Result:
    'The number of the algorithm that suits the device: always Philox.'
def StatelessRandomGetKeyCounter(seed: _Value, name: str | None = None) -> _t.Any:
    'The key and the counter that a seed stands for.'
def StatelessRandomGetKeyCounterAlg(seed: _Value, name: str | None = None) -> _t.Any:
    'The key and the counter that a seed stands for, and the number of the algorithm.'
def StatelessRandomNormal(shape: _Value, seed: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples, from a seed.'
def StatelessRandomNormalV2(shape: _Value, key: _Value, counter: _Value, alg: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples, from a key and a counter.'
def StatelessRandomPoisson(shape: _Value, seed: _Value, lam: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    'Samples from Poisson distributions, from a seed.'
def StatelessRandomUniform(shape: _Value, seed: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Uniform samples from [0, 1), from a seed.'
def StatelessRandomUniformFullInt(shape: _Value, seed: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    "Uniform integers over the dtype's whole range, from a seed."
def StatelessRandomUniformFullIntV2(shape: _Value, key: _Value, counter: _Value, alg: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    "Uniform integers over the dtype's whole range, from a key and a counter."
def StatelessRandomUniformInt(shape: _Value, seed: _Value, minval: _Value, maxval: _Value, name: str | None = None) -> _Result:
    'Uniform integers from [minval, maxval), from a seed.'
def StatelessRandomUniformIntV2(shape: _Value, key: _Value, counter: _Value, alg: _Value, minval: _Value, maxval: _Value, name: str | None = None) -> _Result:
    'Uniform integers from [minval, maxval), from a key and a counter.'
def StatelessRandomUniformV2(shape: _Value, key: _Value, counter: _Value, alg: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Uniform samples from [0, 1), from a key and a counter.'
def StatelessSampleDistortedBoundingBox(image_size: _Value, bounding_boxes: _Value, min_object_covered: _Value, seed: _Value, aspect_ratio_range: _List[float] = ..., area_range: _List[float] = ..., max_attempts: int = 100, use_image_if_no_bounding_boxes: bool = False, name: str | None = None) -> _t.Any:
    'SampleDistortedBoundingBoxV2, from a seed.'
def StatelessShuffle(value: _Value, key: _Value, counter: _Value, alg: _Value, name: str | None = None) -> _Result:
    'Its input, in an order along the first axis that follows from a key and a counter.'
def StatelessTruncatedNormal(shape: _Value, seed: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples between -2 and 2, from a seed.'
def StatelessTruncatedNormalV2(shape: _Value, key: _Value, counter: _Value, alg: _Value, dtype: _t.Any = ..., name: str | None = None) -> _Result:
    'Standard normal samples between -2 and 2, from a key and a counter.'
def StatelessWhile(input: _List[_Value], cond: _t.Any, body: _t.Any, output_shapes: _List[_t.Any] = ..., parallel_iterations: int = 10, name: str | None = None) -> list[_Result]:
    'Applies `body` to the values for as long as `cond` holds of them.'
def StaticRegexFullMatch(input: _Value, pattern: str | bytes, name: str | None = None) -> _Result:
    'RegexFullMatch, with the pattern as an attribute.'
def StaticRegexReplace(input: _Value, pattern: str | bytes, rewrite: str | bytes, replace_global: bool = True, name: str | None = None) -> _Result:
    'RegexReplace, with the pattern and the rewrite as attributes.'
def StopGradient(input: _Value, name: str | None = None) -> _Result:
    'Its input, through which no gradient flows.'
def StridedSlice(input: _Value, begin: _Value, end: _Value, strides: _Value, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, name: str | None = None) -> _Result:
    "What Python's indexing with slices, integers, None and an ellipsis selects."
def StridedSliceAssign(ref: _Value, begin: _Value, end: _Value, strides: _Value, value: _Value, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, name: str | None = None) -> _Result:
    'Puts `value` in a strided slice of the variable, and gives the variable.'
def StridedSliceGrad(shape: _Value, begin: _Value, end: _Value, strides: _Value, dy: _Value, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, name: str | None = None) -> _Result:
    'Zeros of the given shape, with `dy` in a strided slice.'
def StringFormat(inputs: _List[_Value], template: str | bytes = '%s', placeholder: str | bytes = '%s', summarize: int = 3, name: str | None = None) -> _Result:
    'The template with a summary of an input for each placeholder; -1 summarizes nothing away.'
def StringJoin(inputs: _List[_Value], separator: str | bytes = '', name: str | None = None) -> _Result:
    'Joins the inputs element by element; a scalar goes with every element.'
def StringLength(input: _Value, unit: str | bytes = 'BYTE', name: str | None = None) -> _Result:
    'The number of bytes, or of UTF-8 characters, in each string.'
def StringLower(input: _Value, encoding: str | bytes = '', name: str | None = None) -> _Result:
    'Each string in lower case.'
def StringNGrams(data: _Value, data_splits: _Value, separator: str | bytes, ngram_widths: _List[int], left_pad: str | bytes, right_pad: str | bytes, pad_width: int, preserve_short_sequences: bool, name: str | None = None) -> _t.Any:
    'For each row of a ragged list of tokens, its n-grams of each width in turn.'
def StringSplit(input: _Value, delimiter: _Value, skip_empty: bool = True, name: str | None = None) -> _t.Any:
    "Splits at each of the delimiter's bytes, or into bytes if it has none. A sparse matrix."
def StringSplitV2(input: _Value, sep: _Value, maxsplit: int = -1, name: str | None = None) -> _t.Any:
    'Splits at the separator, or at runs of white space if it is empty. A sparse matrix.'
def StringStrip(input: _Value, name: str | None = None) -> _Result:
    'Each string without the ASCII white space at its ends.'
def StringToHashBucket(string_tensor: _Value, num_buckets: int, name: str | None = None) -> _Result:
    "Each string's MurmurHash, modulo the number of buckets."
def StringToHashBucketFast(input: _Value, num_buckets: int, name: str | None = None) -> _Result:
    "Each string's FarmHash fingerprint, modulo the number of buckets."
def StringToHashBucketStrong(input: _Value, num_buckets: int, key: _List[int], name: str | None = None) -> _Result:
    "Each string's SipHash under a secret key, modulo the number of buckets."
def StringToNumber(string_tensor: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'The number that each string spells.'
def StringUpper(input: _Value, encoding: str | bytes = '', name: str | None = None) -> _Result:
    'Each string in upper case.'
def Sub(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x - y.'
def Substr(input: _Value, pos: _Value, len: _Value, unit: str | bytes = 'BYTE', name: str | None = None) -> _Result:
    'Up to `len` units of each string from `pos` on, which counts from the end if negative.'
def Sum(input: _Value, axis: _Value, keep_dims: bool = False, name: str | None = None) -> _Result:
    'The sum over some axes.'
def Svd(input: _Value, compute_uv: bool = True, full_matrices: bool = False, name: str | None = None) -> _t.Any:
    'The falling singular values s, and u and v for which u diag(s) v* is the input.'
def Switch(data: _Value, pred: _Value, name: str | None = None) -> _t.Any:
    'Passes `data` to the output that `pred` chooses; the other is dead.'
def SymbolicGradient(input: _List[_Value], Tout: _List[_t.Any], f: _t.Any, name: str | None = None) -> list[_Result]:
    "The gradients of the arguments of `f`, a function or an op, from them and its results'."
def TakeDataset(input_dataset: _Value, count: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The first `count` elements, or all if that is negative.'
def TakeManySparseFromTensorsMap(sparse_handles: _Value, dtype: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _t.Any:
    'Takes back the sparse tensors with these numbers, stacked.'
def TakeWhileDataset(input_dataset: _Value, other_arguments: _List[_Value], predicate: _t.Any, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements before the first of which `predicate` does not hold.'
def Tan(x: _Value, name: str | None = None) -> _Result:
    'The tangent.'
def Tanh(x: _Value, name: str | None = None) -> _Result:
    'The hyperbolic tangent.'
def TanhGrad(y: _Value, dy: _Value, name: str | None = None) -> _Result:
    'The gradient of Tanh, given its result y.'
def TemporaryVariable(shape: _t.Any, dtype: _t.Any, var_name: str | bytes = '', name: str | None = None) -> _Result:
    'A new variable of zeros, which ends with its run.'
def TensorArray(size: _Value, dtype: _t.Any, element_shape: _t.Any = ..., dynamic_size: bool = False, clear_after_read: bool = True, tensor_array_name: str | bytes = '', name: str | None = None) -> _Result:
    'A new array of `size` unwritten elements.'
def TensorArrayClose(handle: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees the elements.'
def TensorArrayCloseV2(handle: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees the elements.'
def TensorArrayCloseV3(handle: _Value, name: str | None = None) -> Operation | _t.Any:
    'Frees the elements.'
def TensorArrayConcat(handle: _Value, flow_in: _Value, dtype: _t.Any, element_shape_except0: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The elements joined along their first axis, and their lengths.'
def TensorArrayConcatV2(handle: _Value, flow_in: _Value, dtype: _t.Any, element_shape_except0: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The elements joined along their first axis, and their lengths.'
def TensorArrayConcatV3(handle: _Value, flow_in: _Value, dtype: _t.Any, element_shape_except0: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The elements joined along their first axis, and their lengths.'
def TensorArrayGather(handle: _Value, indices: _Value, flow_in: _Value, dtype: _t.Any, element_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'The elements at `indices`, along a new first axis.'
def TensorArrayGatherV2(handle: _Value, indices: _Value, flow_in: _Value, dtype: _t.Any, element_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'The elements at `indices`, along a new first axis.'
def TensorArrayGatherV3(handle: _Value, indices: _Value, flow_in: _Value, dtype: _t.Any, element_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'The elements at `indices`, along a new first axis.'
def TensorArrayGrad(handle: _Value, flow_in: _Value, source: str | bytes, name: str | None = None) -> _Result:
    "The array that gathers the gradients of another's elements."
def TensorArrayGradV2(handle: _Value, flow_in: _Value, source: str | bytes, name: str | None = None) -> _Result:
    "The array that gathers the gradients of another's elements."
def TensorArrayGradV3(handle: _Value, flow_in: _Value, source: str | bytes, name: str | None = None) -> _t.Any:
    "The array that gathers the gradients of another's elements."
def TensorArrayGradWithShape(handle: _Value, flow_in: _Value, shape_to_prepend: _Value, source: str | bytes, name: str | None = None) -> _t.Any:
    "The array that gathers the gradients of another's elements."
def TensorArrayPack(handle: _Value, flow_in: _Value, dtype: _t.Any, element_shape: _t.Any = ..., name: str | None = None) -> _Result:
    'All elements, along a new first axis.'
def TensorArrayRead(handle: _Value, index: _Value, flow_in: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    'One element; zeros if it was never written.'
def TensorArrayReadV2(handle: _Value, index: _Value, flow_in: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    'One element; zeros if it was never written.'
def TensorArrayReadV3(handle: _Value, index: _Value, flow_in: _Value, dtype: _t.Any, name: str | None = None) -> _Result:
    'One element; zeros if it was never written.'
def TensorArrayScatter(handle: _Value, indices: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes the rows of `value` at `indices`.'
def TensorArrayScatterV2(handle: _Value, indices: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes the rows of `value` at `indices`.'
def TensorArrayScatterV3(handle: _Value, indices: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes the rows of `value` at `indices`.'
def TensorArraySize(handle: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'The number of elements.'
def TensorArraySizeV2(handle: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'The number of elements.'
def TensorArraySizeV3(handle: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'The number of elements.'
def TensorArraySplit(handle: _Value, value: _Value, lengths: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes runs of the rows of `value` as the elements.'
def TensorArraySplitV2(handle: _Value, value: _Value, lengths: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes runs of the rows of `value` as the elements.'
def TensorArraySplitV3(handle: _Value, value: _Value, lengths: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes runs of the rows of `value` as the elements.'
def TensorArrayUnpack(handle: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes the rows of `value` as the elements.'
def TensorArrayV2(size: _Value, dtype: _t.Any, element_shape: _t.Any = ..., dynamic_size: bool = False, clear_after_read: bool = True, tensor_array_name: str | bytes = '', name: str | None = None) -> _Result:
    'A new array of `size` unwritten elements.'
def TensorArrayV3(size: _Value, dtype: _t.Any, element_shape: _t.Any = ..., dynamic_size: bool = False, clear_after_read: bool = True, identical_element_shapes: bool = False, tensor_array_name: str | bytes = '', name: str | None = None) -> _t.Any:
    'A new array of `size` unwritten elements. `flow` orders its reads and writes.'
def TensorArrayWrite(handle: _Value, index: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes one element.'
def TensorArrayWriteV2(handle: _Value, index: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes one element.'
def TensorArrayWriteV3(handle: _Value, index: _Value, value: _Value, flow_in: _Value, name: str | None = None) -> _Result:
    'Writes one element.'
def TensorDataset(components: _List[_Value], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'A dataset of one element.'
def TensorListConcat(input_handle: _Value, element_dtype: _t.Any, element_shape: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The elements joined along their first axis, and their lengths.'
def TensorListConcatLists(input_a: _Value, input_b: _Value, element_dtype: _t.Any, name: str | None = None) -> _Result:
    'One list after the other.'
def TensorListConcatV2(input_handle: _Value, element_shape: _Value, leading_dims: _Value, element_dtype: _t.Any, name: str | None = None) -> _t.Any:
    'The elements joined along their first axis.'
def TensorListElementShape(input_handle: _Value, shape_type: _t.Any, name: str | None = None) -> _Result:
    'The shape that the list asks of its elements, with -1 for what is unknown.'
def TensorListFromTensor(tensor: _Value, element_shape: _Value, name: str | None = None) -> _Result:
    "The list of a tensor's rows."
def TensorListGather(input_handle: _Value, indices: _Value, element_shape: _Value, element_dtype: _t.Any, name: str | None = None) -> _Result:
    'The elements at `indices`, along a new first axis.'
def TensorListGetItem(input_handle: _Value, index: _Value, element_shape: _Value, element_dtype: _t.Any, name: str | None = None) -> _Result:
    'One element; zeros if it was never written.'
def TensorListLength(input_handle: _Value, name: str | None = None) -> _Result:
    'The number of elements.'
def TensorListPopBack(input_handle: _Value, element_shape: _Value, element_dtype: _t.Any, name: str | None = None) -> _t.Any:
    'The list without its last element, and that element.'
def TensorListPushBack(input_handle: _Value, tensor: _Value, name: str | None = None) -> _Result:
    'The list with one more element.'
def TensorListPushBackBatch(input_handles: _Value, tensor: _Value, name: str | None = None) -> _Result:
    'A vector of lists, each with one more element: its row of `tensor`.'
def TensorListReserve(element_shape: _Value, num_elements: _Value, element_dtype: _t.Any, name: str | None = None) -> _Result:
    'A list of `num_elements` unwritten elements.'
def TensorListResize(input_handle: _Value, size: _Value, name: str | None = None) -> _Result:
    'The list cut to `size`, or grown by unwritten elements.'
def TensorListScatter(tensor: _Value, indices: _Value, element_shape: _Value, name: str | None = None) -> _Result:
    "A list with a tensor's rows at `indices`."
def TensorListScatterIntoExistingList(input_handle: _Value, tensor: _Value, indices: _Value, name: str | None = None) -> _Result:
    "The list with a tensor's rows at `indices`, grown if they need it."
def TensorListScatterV2(tensor: _Value, indices: _Value, element_shape: _Value, num_elements: _Value, name: str | None = None) -> _Result:
    "A list with a tensor's rows at `indices`."
def TensorListSetItem(input_handle: _Value, index: _Value, item: _Value, resize_if_index_out_of_bounds: bool = False, name: str | None = None) -> _Result:
    'The list with one element replaced.'
def TensorListSplit(tensor: _Value, element_shape: _Value, lengths: _Value, name: str | None = None) -> _Result:
    "A list of runs of a tensor's rows."
def TensorListStack(input_handle: _Value, element_shape: _Value, element_dtype: _t.Any, num_elements: int = -1, name: str | None = None) -> _Result:
    'The elements along a new first axis.'
def TensorMapErase(input_handle: _Value, key: _Value, value_dtype: _t.Any, name: str | None = None) -> _Result:
    'The map without a key that it has.'
def TensorMapHasKey(input_handle: _Value, key: _Value, name: str | None = None) -> _Result:
    'Whether the map has the key.'
def TensorMapInsert(input_handle: _Value, key: _Value, value: _Value, name: str | None = None) -> _Result:
    'The map with this value for the key.'
def TensorMapLookup(input_handle: _Value, key: _Value, value_dtype: _t.Any, name: str | None = None) -> _Result:
    'The value of a key that the map has.'
def TensorMapSize(input_handle: _Value, name: str | None = None) -> _Result:
    'The number of keys.'
def TensorMapStackKeys(input_handle: _Value, key_dtype: _t.Any, name: str | None = None) -> _Result:
    'All keys, in no promised order.'
def TensorScatterAdd(tensor: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'A copy of the tensor, with `updates` combined in (add) at the given coordinates.'
def TensorScatterMax(tensor: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'A copy of the tensor, with `updates` combined in (maximum) at the given coordinates.'
def TensorScatterMin(tensor: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'A copy of the tensor, with `updates` combined in (minimum) at the given coordinates.'
def TensorScatterSub(tensor: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'A copy of the tensor, with `updates` combined in (subtract) at the given coordinates.'
def TensorScatterUpdate(tensor: _Value, indices: _Value, updates: _Value, bad_indices_policy: str | bytes = '', name: str | None = None) -> _Result:
    'A copy of the tensor, with `updates` combined in (assign) at the given coordinates.'
def TensorSliceDataset(components: _List[_Value], output_shapes: _List[_t.Any], metadata: str | bytes = '', is_files: bool = False, replicate_on_split: bool = False, name: str | None = None) -> _Result:
    'The rows of the components.'
def TensorStridedSliceUpdate(input: _Value, begin: _Value, end: _Value, strides: _Value, value: _Value, begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: int = 0, shrink_axis_mask: int = 0, name: str | None = None) -> _Result:
    'A copy of the input, with `value` in a strided slice.'
def TextLineDataset(filenames: _Value, compression_type: _Value, buffer_size: _Value, metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The lines of files that the Session may read.'
def Tile(input: _Value, multiples: _Value, name: str | None = None) -> _Result:
    'Repeats the input a number of times along each axis.'
def Timestamp(name: str | None = None) -> _Result:
    'The seconds since 1970.'
def ToBool(input: _Value, name: str | None = None) -> _Result:
    'Whether a scalar is nonzero, or any other tensor is non-empty.'
def TopK(input: _Value, k: int, sorted: bool = True, name: str | None = None) -> _t.Any:
    'TopKV2, with `k` as an attribute.'
def TopKV2(input: _Value, k: _Value, sorted: bool = True, index_type: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The `k` largest elements along the last axis, largest first, and where they are.'
def Transpose(x: _Value, perm: _Value, name: str | None = None) -> _Result:
    'Permutes the axes: axis i of the result is axis `perm[i]` of the input.'
def TridiagonalMatMul(superdiag: _Value, maindiag: _Value, subdiag: _Value, rhs: _Value, name: str | None = None) -> _Result:
    'The product of a tridiagonal matrix and rhs.'
def TridiagonalSolve(diagonals: _Value, rhs: _Value, partial_pivoting: bool = True, perturb_singular: bool = False, name: str | None = None) -> _Result:
    'The x for which a tridiagonal matrix times x is rhs; NaN if the matrix is singular.'
def TruncateDiv(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y, rounded toward zero.'
def TruncateMod(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'The remainder with the sign of x.'
def TruncatedNormal(shape: _Value, dtype: _t.Any, seed: int = 0, seed2: int = 0, name: str | None = None) -> _Result:
    'Standard normal samples between -2 and 2.'
def Unbatch(batched_tensor: _Value, batch_index: _Value, id: _Value, timeout_micros: int, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'The rows of a batch that `batch_index` gives to the caller `id`.'
def UnbatchDataset(input_dataset: _Value, output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The rows of each element.'
def UnicodeDecode(input: _Value, input_encoding: str | bytes, errors: str | bytes = 'replace', replacement_char: int = 65533, replace_control_characters: bool = False, Tsplits: _t.Any = ..., name: str | None = None) -> _t.Any:
    "The code points of all strings, and where each string's start."
def UnicodeDecodeWithOffsets(input: _Value, input_encoding: str | bytes, errors: str | bytes = 'replace', replacement_char: int = 65533, replace_control_characters: bool = False, Tsplits: _t.Any = ..., name: str | None = None) -> _t.Any:
    'UnicodeDecode, with the byte of its string at which each character starts.'
def UnicodeEncode(input_values: _Value, input_splits: _Value, output_encoding: str | bytes, errors: str | bytes = 'replace', replacement_char: int = 65533, name: str | None = None) -> _Result:
    'A string for each row of code points.'
def UnicodeScript(input: _Value, name: str | None = None) -> _Result:
    "The ICU number of each code point's script, or -1 for what is no code point."
def UnicodeTranscode(input: _Value, input_encoding: str | bytes, output_encoding: str | bytes, errors: str | bytes = 'replace', replacement_char: int = 65533, replace_control_characters: bool = False, name: str | None = None) -> _Result:
    'Each string in another encoding.'
def UniformDequantize(input: _Value, scales: _Value, zero_points: _Value, Tout: _t.Any, quantization_min_val: int, quantization_max_val: int, quantization_axis: int = -1, name: str | None = None) -> _Result:
    'The floats that codes stand for.'
def UniformQuantize(input: _Value, scales: _Value, zero_points: _Value, Tout: _t.Any, quantization_min_val: int, quantization_max_val: int, quantization_axis: int = -1, name: str | None = None) -> _Result:
    'The nearest codes.'
def UniformQuantizedAdd(lhs: _Value, rhs: _Value, lhs_scales: _Value, lhs_zero_points: _Value, rhs_scales: _Value, rhs_zero_points: _Value, output_scales: _Value, output_zero_points: _Value, lhs_quantization_min_val: int, lhs_quantization_max_val: int, rhs_quantization_min_val: int, rhs_quantization_max_val: int, output_quantization_min_val: int, output_quantization_max_val: int, lhs_quantization_axis: int = -1, rhs_quantization_axis: int = -1, output_quantization_axis: int = -1, name: str | None = None) -> _Result:
    "lhs + rhs, each first brought to the output's scale."
def UniformQuantizedClipByValue(operand: _Value, min: _Value, max: _Value, scales: _Value, zero_points: _Value, quantization_min_val: int, quantization_max_val: int, quantization_axis: int = -1, name: str | None = None) -> _Result:
    'Clips codes to bounds on the same grid.'
def UniformQuantizedConvolution(lhs: _Value, rhs: _Value, lhs_scales: _Value, lhs_zero_points: _Value, rhs_scales: _Value, rhs_zero_points: _Value, output_scales: _Value, output_zero_points: _Value, Tout: _t.Any, padding: str | bytes, lhs_quantization_min_val: int, lhs_quantization_max_val: int, rhs_quantization_min_val: int, rhs_quantization_max_val: int, output_quantization_min_val: int, output_quantization_max_val: int, window_strides: _List[int] = ..., explicit_padding: _List[int] = ..., lhs_dilation: _List[int] = ..., rhs_dilation: _List[int] = ..., batch_group_count: int = 1, feature_group_count: int = 1, dimension_numbers: str | bytes = '', lhs_quantization_axis: int = -1, rhs_quantization_axis: int = -1, output_quantization_axis: int = -1, name: str | None = None) -> _Result:
    "A general convolution of bytes, on the output's grid."
def UniformQuantizedConvolutionHybrid(lhs: _Value, rhs: _Value, rhs_scales: _Value, rhs_zero_points: _Value, Tout: _t.Any, padding: str | bytes, rhs_quantization_min_val: int, rhs_quantization_max_val: int, window_strides: _List[int] = ..., explicit_padding: _List[int] = ..., lhs_dilation: _List[int] = ..., rhs_dilation: _List[int] = ..., batch_group_count: int = 1, feature_group_count: int = 1, dimension_numbers: str | bytes = '', rhs_quantization_axis: int = -1, name: str | None = None) -> _Result:
    'A general convolution of floats, first rounded to bytes example by example, with bytes.'
def UniformQuantizedDot(lhs: _Value, rhs: _Value, lhs_scales: _Value, lhs_zero_points: _Value, rhs_scales: _Value, rhs_zero_points: _Value, output_scales: _Value, output_zero_points: _Value, Tout: _t.Any, lhs_quantization_min_val: int, lhs_quantization_max_val: int, rhs_quantization_min_val: int, rhs_quantization_max_val: int, output_quantization_min_val: int, output_quantization_max_val: int, lhs_quantization_axis: int = -1, rhs_quantization_axis: int = -1, output_quantization_axis: int = -1, name: str | None = None) -> _Result:
    "The product of two matrices of bytes, on the output's grid."
def UniformQuantizedDotHybrid(lhs: _Value, rhs: _Value, rhs_scales: _Value, rhs_zero_points: _Value, Tout: _t.Any, rhs_quantization_min_val: int, rhs_quantization_max_val: int, rhs_quantization_axis: int = -1, name: str | None = None) -> _Result:
    'The product of floats, first rounded to bytes row by row, with a matrix of bytes.'
def UniformRequantize(input: _Value, input_scales: _Value, input_zero_points: _Value, output_scales: _Value, output_zero_points: _Value, Tout: _t.Any, input_quantization_min_val: int, input_quantization_max_val: int, output_quantization_min_val: int, output_quantization_max_val: int, input_quantization_axis: int = -1, output_quantization_axis: int = -1, name: str | None = None) -> _Result:
    'The nearest codes for other scales and zero points.'
def Unique(x: _Value, out_idx: _t.Any = ..., name: str | None = None) -> _t.Any:
    "A vector's distinct values, in order of appearance, and which one each element is."
def UniqueV2(x: _Value, axis: _Value, out_idx: _t.Any = ..., name: str | None = None) -> _t.Any:
    'The distinct slices along an axis, in order of appearance, and which one each slice is.'
def UniqueWithCounts(x: _Value, out_idx: _t.Any = ..., name: str | None = None) -> _t.Any:
    'Unique, and how often each value appears.'
def UniqueWithCountsV2(x: _Value, axis: _Value, out_idx: _t.Any = ..., name: str | None = None) -> _t.Any:
    'UniqueV2, and how often each slice appears.'
def Unpack(value: _Value, num: int, axis: int = 0, name: str | None = None) -> list[_Result]:
    'The slices along an axis, without that axis.'
def UnravelIndex(indices: _Value, dims: _Value, name: str | None = None) -> _Result:
    'The coordinates, one column each, of flat indices into a tensor of shape `dims`.'
def UnsortedSegmentJoin(inputs: _Value, segment_ids: _Value, num_segments: _Value, separator: str | bytes = '', name: str | None = None) -> _Result:
    'Joins the rows of each segment in order. Empty strings at its start get no separator.'
def UnsortedSegmentMax(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The maximum of the slices with each id below `num_segments`; negative ids are left out.'
def UnsortedSegmentMin(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The minimum of the slices with each id below `num_segments`; negative ids are left out.'
def UnsortedSegmentProd(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The product of the slices with each id below `num_segments`; negative ids are left out.'
def UnsortedSegmentSum(data: _Value, segment_ids: _Value, num_segments: _Value, name: str | None = None) -> _Result:
    'The sum of the slices with each id below `num_segments`; negative ids are left out.'
def UpperBound(sorted_inputs: _Value, values: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    'For each value, the last place in its sorted row at which it could be inserted.'
def VarHandleOp(dtype: _t.Any, shape: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', debug_name: str | bytes = '', allowed_devices: _List[str | bytes] = ..., name: str | None = None) -> _Result:
    'A handle to the variable of this container and shared name.'
def VarIsInitializedOp(resource: _Value, name: str | None = None) -> _Result:
    'Whether the variable has a value.'
def Variable(dtype: _t.Any, shape: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'The older VariableV2, whose empty shape means unknown.'
def VariableShape(input: _Value, out_type: _t.Any = ..., name: str | None = None) -> _Result:
    "The shape of the variable's value."
def VariableV2(dtype: _t.Any, shape: _t.Any, container: str | bytes = '', shared_name: str | bytes = '', name: str | None = None) -> _Result:
    'A reference to a TF1 variable.'
def Where(condition: _Value, name: str | None = None) -> _Result:
    'The coordinates of the elements that are true or not zero, one to a row.'
def While(input: _List[_Value], cond: _t.Any, body: _t.Any, output_shapes: _List[_t.Any] = ..., parallel_iterations: int = 10, name: str | None = None) -> list[_Result]:
    'Applies `body` to the values for as long as `cond` holds of them.'
def WriteFile(filename: _Value, contents: _Value, name: str | None = None) -> Operation | _t.Any:
    'Writes a file, whole or not at all, and makes the folders that it needs.'
def Xdivy(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x / y, and 0 where x is 0.'
def XlaBroadcastHelper(lhs: _Value, rhs: _Value, broadcast_dims: _Value, name: str | None = None) -> _t.Any:
    'Gives the operand of lower rank axes of size 1, where `broadcast_dims` leaves any.'
def XlaCallModule(args: _List[_Value], version: int, module: str | bytes, Sout: _List[_t.Any], Tout: _List[_t.Any], dim_args_spec: _List[str | bytes] = ..., platforms: _List[str | bytes] = ..., function_list: _List[_t.Any] = ..., has_token_input_output: bool = False, disabled_checks: _List[str | bytes] = ..., use_shardy_partitioner: bool = False, name: str | None = None) -> list[_Result]:
    'Calls the function `main` of a StableHLO module; see [JAX](jax.md).'
def XlaConv(lhs: _Value, rhs: _Value, window_strides: _Value, padding: _Value, lhs_dilation: _Value, rhs_dilation: _Value, feature_group_count: _Value, dimension_numbers: str | bytes, precision_config: str | bytes, name: str | None = None) -> _Result:
    'A convolution in any layout, with groups, and with either operand dilated.'
def XlaConvV2(lhs: _Value, rhs: _Value, window_strides: _Value, padding: _Value, lhs_dilation: _Value, rhs_dilation: _Value, feature_group_count: _Value, dimension_numbers: str | bytes, precision_config: str | bytes, preferred_element_type: _t.Any, batch_group_count: int = 1, name: str | None = None) -> _Result:
    'The same, with a dtype for the result.'
def XlaDot(lhs: _Value, rhs: _Value, dimension_numbers: str | bytes, precision_config: str | bytes, name: str | None = None) -> _Result:
    'A product over any axes, with any batch axes.'
def XlaDotV2(lhs: _Value, rhs: _Value, dimension_numbers: str | bytes, precision_config: str | bytes, preferred_element_type: _t.Any, name: str | None = None) -> _Result:
    'The same, with a dtype for the result.'
def XlaDynamicSlice(input: _Value, start_indices: _Value, size_indices: _Value, name: str | None = None) -> _Result:
    'A block of the given sizes, moved inside the input if it starts too far out.'
def XlaDynamicUpdateSlice(input: _Value, update: _Value, indices: _Value, name: str | None = None) -> _Result:
    'The input with a block replaced, which is moved inside it if it starts too far out.'
def XlaEinsum(a: _Value, b: _Value, equation: str | bytes, name: str | None = None) -> _Result:
    'Einsum of two operands.'
def XlaGather(operand: _Value, start_indices: _Value, slice_sizes: _Value, dimension_numbers: str | bytes, indices_are_sorted: bool, name: str | None = None) -> _Result:
    'Slices that start at the indices.'
def XlaIf(cond: _Value, inputs: _List[_Value], Tout: _List[_t.Any], then_branch: _t.Any, else_branch: _t.Any, output_shapes: _List[_t.Any] = ..., name: str | None = None) -> list[_Result]:
    "If, under XLA's name."
def XlaKeyValueSort(keys: _Value, values: _Value, name: str | None = None) -> _t.Any:
    'Sorts both along the last axis, by the keys.'
def XlaOptimizationBarrier(input: _List[_Value], name: str | None = None) -> list[_Result]:
    'Its inputs.'
def XlaPad(input: _Value, padding_value: _Value, padding_low: _Value, padding_high: _Value, padding_interior: _Value, name: str | None = None) -> _Result:
    'Pads at both ends and between elements; negative amounts cut.'
def XlaReduce(input: _Value, init_value: _Value, dimensions_to_reduce: _List[int], reducer: _t.Any, name: str | None = None) -> _Result:
    'Reduces axes by a function.'
def XlaReducePrecision(operand: _Value, exponent_bits: int, mantissa_bits: int, name: str | None = None) -> _Result:
    'Rounds to a float of fewer bits.'
def XlaReduceWindow(input: _Value, init_value: _Value, window_dimensions: _Value, window_strides: _Value, base_dilations: _Value, window_dilations: _Value, padding: _Value, computation: _t.Any, name: str | None = None) -> _Result:
    'Reduces each window by a function.'
def XlaRngBitGenerator(algorithm: _Value, initial_state: _Value, shape: _Value, dtype: _t.Any = ..., name: str | None = None) -> _t.Any:
    'Random bits from a key and a counter, and the state after them.'
def XlaScatter(operand: _Value, scatter_indices: _Value, updates: _Value, update_computation: _t.Any, dimension_numbers: str | bytes, indices_are_sorted: bool, name: str | None = None) -> _Result:
    'Combines slices into the operand at the indices, but for those that are out of range.'
def XlaSelectAndScatter(operand: _Value, window_dimensions: _Value, window_strides: _Value, padding: _Value, source: _Value, init_value: _Value, select: _t.Any, scatter: _t.Any, name: str | None = None) -> _Result:
    'Sends each source element to the place that `select` picks in its window.'
def XlaSetBound(input: _Value, bound: _Value, name: str | None = None) -> _Result:
    "Its input; the bound is for XLA's allocations."
def XlaSetDynamicDimensionSize(input: _Value, dim_index: _Value, size: _Value, name: str | None = None) -> _Result:
    'The first `size` along one axis.'
def XlaSharding(input: _Value, sharding: str | bytes = '', unspecified_dims: _List[int] = ..., name: str | None = None) -> _Result:
    'Its input; the layout across devices means nothing here.'
def XlaSort(input: _Value, name: str | None = None) -> _Result:
    'Sorts along the last axis.'
def XlaVariadicReduce(input: _List[_Value], init_value: _List[_Value], dimensions_to_reduce: _List[int], reducer: _t.Any, name: str | None = None) -> list[_Result]:
    'Reduces several tensors together.'
def XlaVariadicReduceV2(inputs: _List[_Value], init_values: _List[_Value], dimensions_to_reduce: _List[int], reducer: _t.Any, name: str | None = None) -> list[_Result]:
    'The same, each of its own dtype.'
def XlaVariadicSort(inputs: _List[_Value], dimension: _Value, comparator: _t.Any, is_stable: bool, name: str | None = None) -> list[_Result]:
    'Sorts several tensors together, by a comparison.'
def XlaWhile(input: _List[_Value], cond: _t.Any, body: _t.Any, output_shapes: _List[_t.Any] = ..., parallel_iterations: int = 10, name: str | None = None) -> list[_Result]:
    "While, under XLA's name."
def Xlog1py(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x * log(1 + y), and 0 where x is 0.'
def Xlogy(x: _Value, y: _Value, name: str | None = None) -> _Result:
    'x * log(y), and 0 where x is 0.'
def ZerosLike(x: _Value, name: str | None = None) -> _Result:
    'Zeros in the shape of the input; for a list, a list of zeros.'
def Zeta(x: _Value, q: _Value, name: str | None = None) -> _Result:
    'The Hurwitz zeta function.'
def ZipDataset(input_datasets: _List[_Value], output_types: _List[_t.Any], output_shapes: _List[_t.Any], metadata: str | bytes = '', name: str | None = None) -> _Result:
    'The elements of several datasets side by side, until one ends.'
