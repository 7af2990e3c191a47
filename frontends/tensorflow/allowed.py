"""The ops that TensorFlow may be asked to run.

The list is closed. TensorFlow's own "stateless" mark is not enough: `ImmutableConst` reads a file,
`DebugIdentity` opens connections, `PyFuncStateless` calls Python and `Abort` ends the process.
"""

from __future__ import annotations

from irtest.frontends.common.node import Unsupported
from irtest.frontends.tensorflow import rules, topology  # noqa: F401
from irtest.frontends.tensorflow.node import RULES
from irtest.frontends.tensorflow.signatures import definition_of

_FAMILIES = {
    "elementwise": """
        Angle ApproximateEqual Atan2 BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1
        BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Betainc Bucketize ClipByValue
        Complex ComplexAbs Conj Dawsn Digamma Erfinv Expint FresnelCos FresnelSin Igamma Igammac
        Imag Lgamma Ndtri NextAfter Polygamma PopulationCount Real Spence Zeta
    """,
    "linear algebra": """
        BandedTriangularSolve Cholesky ConjugateTranspose Cross Diag DiagPart Eig EuclideanNorm
        LogMatrixDeterminant Lu MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV2
        MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 MatrixInverse MatrixLogarithm MatrixSetDiag
        MatrixSetDiagV2 MatrixSetDiagV3 MatrixSolve MatrixSolveLs MatrixSquareRoot
        MatrixTriangularSolve Qr SelfAdjointEigV2 Svd TridiagonalMatMul TridiagonalSolve
    """,
    "signals": """
        AudioSpectrogram FFT FFT2D FFT3D FFTND IFFT IFFT2D IFFT3D IFFTND IRFFT IRFFT2D IRFFT3D
        IRFFTND Mfcc RFFT RFFT2D RFFT3D RFFTND
    """,
    "arrays": """
        Bincount BroadcastArgs CumulativeLogsumexp DataFormatDimMap DataFormatVecPermute
        DenseBincount DynamicPartition DynamicStitch HistogramFixedWidth InTopKV2
        InvertPermutation LinSpace ListDiff LowerBound NthElement RaggedGather RaggedRange
        RaggedTensorToSparse RaggedTensorToTensor ReverseSequence Roll TensorStridedSliceUpdate
        Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2 UnravelIndex UpperBound
    """,
    "segments": """
        SegmentMax SegmentMaxV2 SegmentMean SegmentMin SegmentMinV2 SegmentProd SegmentProdV2
        SegmentSum SegmentSumV2 SparseFillEmptyRows SparseReorder SparseReshape SparseSegmentMean
        SparseSegmentSqrtN SparseSegmentSum SparseTensorDenseMatMul SparseToDense
        UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum
    """,
    "networks": """
        BlockLSTM BlockLSTMV2 CTCBeamSearchDecoder CTCGreedyDecoder CTCLoss Dilation2D
        FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
        GRUBlockCell L2Loss LRN LSTMBlockCell MaxPoolWithArgmax QuantizeAndDequantizeV2
        QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 SoftmaxCrossEntropyWithLogits
        SparseSoftmaxCrossEntropyWithLogits
    """,
    "gradients": """
        AvgPool3DGrad AvgPoolGrad BiasAddGrad BroadcastGradientArgs ConcatOffset
        Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter
        DepthwiseConv2dNativeBackpropInput EluGrad FusedBatchNormGradV3 LeakyReluGrad
        MaxPool3DGrad MaxPoolGrad MirrorPadGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad
        SeluGrad SigmoidGrad SoftplusGrad SoftsignGrad SqrtGrad StridedSliceGrad TanhGrad
    """,
    "images": """
        AdjustContrastv2 AdjustHue AdjustSaturation CombinedNonMaxSuppression CropAndResize
        ExtractImagePatches ExtractVolumePatches HSVToRGB ImageProjectiveTransformV2
        ImageProjectiveTransformV3 NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4
        NonMaxSuppressionV5 RGBToHSV ResizeArea ResizeBicubic ScaleAndTranslate
    """,
    "seeded random numbers": """
        StatelessMultinomial StatelessRandomGetKeyCounter StatelessRandomNormal
        StatelessRandomNormalV2 StatelessRandomUniform StatelessRandomUniformInt
        StatelessRandomUniformIntV2 StatelessRandomUniformV2 StatelessShuffle
        StatelessTruncatedNormal StatelessTruncatedNormalV2
    """,
    "strings": """
        AsString StringJoin StringLength StringLower StringStrip StringToHashBucketFast
        StringToNumber StringUpper Substr
    """,
}
WITHOUT_LOWERING = frozenset(op for family in _FAMILIES.values() for op in family.split())


def may_run(op: str) -> bool:
    listed = op in WITHOUT_LOWERING or (op in RULES and RULES[op].numeric)
    definition = definition_of(op) if listed else None
    return definition is not None and not definition.is_stateful


def check(op: str) -> None:
    """Refuse an op that TensorFlow may not run for us, and say why."""
    if may_run(op):
        return
    if definition_of(op) is None:
        raise Unsupported("this TensorFlow does not have it")
    if op in topology.OLD_CONTROL_FLOW:
        raise Unsupported(topology.OLD_CONTROL_FLOW_ADVICE)
    if op in ("VarHandleOp", "Variable", "VariableV2"):
        raise Unsupported("the variable has no stored value; freeze the graph or save it whole")
    if op.startswith(("Assign", "ResourceScatter", "ResourceApply")):
        raise Unsupported("this way of writing to a variable has no lowering; use `assign`")
    raise Unsupported("it is not known to be a pure function of its inputs")
