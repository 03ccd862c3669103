"""Reading and validating a matrix of frame log probabilities."""

import io
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from ngramd.common.arrays import Array, Float64Array, Int64Array
from ngramd.decoding.ctc.columns import Columns, can_match_columns, match_columns
from ngramd.errors import InputError
from ngramd.jit import non_allocating_kernel
from ngramd.schema.ctc import CtcOptions
from ngramd.schema.validation import format_value, is_collection, validate_value

NORMALIZATION_TOLERANCE = 0.02  # of a frame's total probability; bfloat16 rounding stays within it
NEGLIGIBLE_PROBABILITY = 0.002  # that total may omit this much, in its least probable labels
PADDING_VALUES = (0, -100)  # of `pad_sequence` in PyTorch, and of `Trainer` in Transformers
BLOCK_VALUES = 1 << 15  # of logits that are normalized together, within the CPU's cache
NPY_MAGIC = np.lib.format.MAGIC_PREFIX
# Multiplying by the factor turns each of these into natural logs.
_OTHER_SCALES = {"base-10 logs": math.log(10), "base-2 logs": math.log(2), "negated logs": -1.0}


class Emissions(NamedTuple):
    """The validated output of an acoustic model for one utterance."""

    log_probs: Float64Array  # [frames, columns], natural logs
    top_columns: Int64Array  # the most probable column of each frame
    columns: Columns


def read_emissions(matrix: Array, options: CtcOptions) -> Emissions:
    """Return `matrix`, a result of `to_matrix`, normalized and matched to `options.labels`."""
    log_probs, top_columns = normalize_frames(matrix)
    columns = match_columns(options.get_label_names(), options.blank_index, log_probs, top_columns)
    # A matrix without frames may have another width.
    return Emissions(log_probs.reshape(-1, len(columns.names)), top_columns, columns)


def parse_npy(data: bytes) -> Array:
    """Return the array in `data`, the bytes of a .npy file, without copying it."""
    stream = io.BytesIO(data)
    try:
        is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
        readers = np.lib.format.read_array_header_2_0, np.lib.format.read_array_header_1_0
        shape, is_fortran_order, dtype = readers[is_version_1](stream)
        # Unlike `np.load`, this allocates nothing for a header that overstates the size.
        values = np.frombuffer(data, dtype, offset=stream.tell())
        return values.reshape(shape, order="F" if is_fortran_order else "C")
    except Exception as error:  # the header's parser raises several unrelated types
        message = (
            f"log_probs is not a complete .npy file ({error!s:.100}). Write it with numpy.save."
        )
        raise InputError(message, "log_probs") from None


def to_matrix(log_probs: object, label_names: Sequence[str]) -> Array:
    """Return `log_probs`, any array-like of numbers, as frames x the columns of `label_names`."""
    label_count = len(label_names)
    try:
        matrix = _to_array(log_probs)
    except (TypeError, ValueError, RuntimeError) as error:
        message = f"log_probs must be a frames x labels array of numbers ({error!s:.200})."
        raise InputError(message, "log_probs") from None
    if matrix.dtype.kind not in "fiu":
        actual = f"an array of {matrix.dtype}" if matrix.ndim else type(log_probs).__name__
        message = f"log_probs must be a frames x labels array of numbers, got {actual}."
        raise InputError(message, "log_probs")
    if matrix.shape == (0,):
        return matrix.reshape(0, label_count)
    if matrix.ndim == 3 and len(matrix) == 1:  # a batch of one utterance
        matrix = matrix[0]
    elif matrix.ndim == 3 and matrix.shape[1] == 1:  # the same, with frames as the first axis
        matrix = matrix[:, 0]
    if matrix.ndim == 2 and can_match_columns(label_names, matrix.shape[1]):
        return matrix
    if matrix.ndim == 1:
        remedy = "For a single frame, pass a list of that frame."
    elif matrix.ndim != 2:
        remedy = "Pass one utterance at a time."
    elif can_match_columns(label_names, len(matrix)):
        remedy = "Transpose it."
    elif matrix.shape[1] == label_count + 4:
        remedy = "For a model from fairseq, start labels with <s>, <pad>, </s> and <unk>."
    else:
        remedy = "Pass one label for each column."
    message = f"log_probs must have the shape (frames, {label_count}), got {matrix.shape}."
    raise InputError(f"{message} {remedy}", "log_probs")


def split_batch(logits: Any, lengths: Any, label_names: Sequence[str]) -> list[Array]:
    """Return a matrix for each utterance of `logits`, truncated to its item of `lengths`."""
    if hasattr(logits, "detach"):  # one transfer from a GPU, rather than one for each utterance
        logits = _to_array(logits)
    if not is_collection(logits) or (getattr(logits, "ndim", 3) != 3 and logits.dtype != object):
        actual = f"the shape {logits.shape}" if hasattr(logits, "shape") else format_value(logits)
        raise InputError(
            "logits must be an array of utterances x frames x labels, or a list of frames x labels "
            f"arrays, got {actual}. For one utterance, call decode.",
            "logits",
        )
    matrices = []
    for index, log_probs in enumerate(logits):
        try:
            matrices.append(to_matrix(log_probs, label_names))
        except InputError as error:
            raise InputError(f"logits[{index}]: {error}", "logits") from None
    if lengths is None:
        return [matrix[:0] if len(matrix) and is_padding(matrix) else matrix for matrix in matrices]
    frame_counts = validate_value(lengths, list[Annotated[int, Meta(ge=0)]], "lengths")
    if len(frame_counts) != len(matrices):
        message = f"lengths has {len(frame_counts)} items, but logits has {len(matrices)}."
        raise InputError(f"{message} Pass one length for each utterance.", "lengths")
    for index, (matrix, frame_count) in enumerate(zip(matrices, frame_counts, strict=True)):
        if frame_count > len(matrix):
            raise InputError(
                f"lengths[{index}] is {frame_count}, but logits[{index}] has {len(matrix)} frames. "
                "Count the acoustic model's output frames, not its input samples.",
                "lengths",
            )
        matrices[index] = matrix[:frame_count]
    return matrices


def _to_array(values: Any) -> Array:
    """Return the array-like `values` as an array, in float32 if NumPy lacks its float type."""
    if hasattr(values, "detach"):  # a PyTorch tensor, which may be on a GPU or require gradients
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4:
            values = values.float()
    array = np.asarray(values)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":  # of JAX or TensorFlow
        return array.astype(np.float32)
    return array


def normalize_frames(matrix: Array) -> tuple[Float64Array, Int64Array]:
    """Return `matrix` as natural log probabilities, and the most probable column of each frame.

    Logits and probabilities are converted, and trailing frames of padding are omitted.
    """
    # In double precision, so that equal values give equal results in any data type.
    values = _remove_padding(matrix).astype(np.float64, order="C")
    top_columns = np.empty(len(values), np.int64)
    if _scan_log_probs(values, top_columns):
        return values, top_columns
    top_columns = values.argmax(axis=1)  # of a NaN, if there is one
    peaks = values[np.arange(len(values)), top_columns]
    if not np.isfinite(peaks).all():
        frame = int(np.isfinite(peaks).argmin())
        actual = "only -inf" if peaks[frame] < 0 else "NaN" if np.isnan(peaks[frame]) else "inf"
        message = f"log_probs has {actual} in frame {frame}. Check the acoustic model's output."
        raise InputError(message, "log_probs")
    with np.errstate(over="ignore", divide="ignore"):
        if values[0].min() >= 0 and values.min() >= 0 and _are_distributions(values):
            return np.log(values, out=values), top_columns
        # In a few frames, logits can resemble another scale by chance.
        if len(values) > 8:
            _reject_other_scales(values)
        row_count = max(BLOCK_VALUES // values.shape[1], 1)
        for start in range(0, len(values), row_count):
            block = values[start : start + row_count]
            block -= peaks[start : start + row_count, None]
            block -= np.log(np.exp(block).sum(axis=1, keepdims=True))
    return values, top_columns


@non_allocating_kernel
def _scan_log_probs(values: Float64Array, top_columns: Int64Array) -> bool:
    """Return whether each row of `values` holds natural log probabilities.

    If so, `top_columns` receives the argmax of each row.
    """
    min_value = math.log(NEGLIGIBLE_PROBABILITY / max(values.shape[1], 1))
    for row in range(len(values)):
        total = 0.0
        peak = -math.inf
        for column in range(values.shape[1]):
            value = values[row, column]
            if not value < min_value:  # a NaN enters `total`
                total += math.exp(value)
                if value > peak:
                    peak = value
                    top_columns[row] = column
        if not abs(total - 1) <= NORMALIZATION_TOLERANCE:
            return False
    return True


def _reject_other_scales(log_probs: Array) -> None:
    """Raise an InputError if `log_probs` holds log probabilities in one of _OTHER_SCALES."""
    top_columns = np.empty(len(log_probs), np.int64)
    for scale, factor in _OTHER_SCALES.items():
        if all(_scan_log_probs(rows * factor, top_columns) for rows in (log_probs[:1], log_probs)):
            message = f"log_probs holds {scale}. Multiply it by {factor:.6g} for natural logs."
            raise InputError(message, "log_probs")


def is_padding(matrix: Array) -> bool:
    """Return whether the non-empty `matrix` holds only one of PADDING_VALUES."""
    value = matrix[0, 0]
    return value in PADDING_VALUES and matrix.shape[1] > 1 and bool((matrix == value).all())


def _remove_padding(matrix: Array) -> Array:
    """Return `matrix` without the trailing frames that hold only one of PADDING_VALUES.

    As logits, these make all labels equally probable, so the model would add words of its own.
    """
    if len(matrix) and matrix[-1, 0] in PADDING_VALUES:
        frames = np.flatnonzero((matrix != matrix[-1, 0]).any(axis=1))
        if len(frames):
            return matrix[: frames[-1] + 1]
    return matrix


def _are_distributions(probabilities: Array) -> bool:
    sums = np.einsum("ij->i", probabilities)  # several times as fast as `sum` for short rows
    return bool(abs(sums - 1).max(initial=0) <= NORMALIZATION_TOLERANCE)
