"""Evaluating multilayer perceptrons on the few rows of a sentence.

BLAS would start threads for these products, which then compete with a server's other workers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ngramd.common.arrays import Array, Float32Array, Int64Array
from ngramd.jit import internal_kernel, kernel

BLOCK_ROWS = 16  # whose sums stay in the first-level cache while the weights pass through it


class Perceptron(NamedTuple):
    """Dense layers with rectified linear units between them."""

    sizes: Int64Array  # of the input, and of each layer's output
    parameters: Float32Array  # by layer: the weights of each input, then the biases


def pack_layers(layers: Sequence[tuple[Array, Array]]) -> Perceptron:
    """Return the perceptron of `layers`, each its weights [inputs, outputs] and its biases."""
    sizes = [len(layers[0][0]), *(len(biases) for _, biases in layers)]
    parameters = [array.ravel() for layer in layers for array in layer]
    return Perceptron(np.array(sizes, np.int64), np.concatenate(parameters, dtype=np.float32))


@kernel
def compute_outputs(perceptron: Perceptron, inputs: Float32Array) -> Float32Array:
    """Return the output of `perceptron` for each row of `inputs`."""
    sizes, start = perceptron.sizes, 0
    values = inputs
    for depth in range(len(sizes) - 1):
        end = start + (sizes[depth] + 1) * sizes[depth + 1]
        layer = perceptron.parameters[start:end].reshape(sizes[depth] + 1, sizes[depth + 1])
        outputs = np.empty((len(inputs), sizes[depth + 1]), np.float32)
        min_output = -np.inf if depth == len(sizes) - 2 else 0.0
        for row in range(0, len(inputs), BLOCK_ROWS):
            end_row = row + BLOCK_ROWS
            _apply_layer(layer, values[row:end_row], outputs[row:end_row], min_output)
        values = outputs
        start = end
    return values


@internal_kernel
def _apply_layer(
    layer: Float32Array, inputs: Float32Array, outputs: Float32Array, min_output: float
) -> None:
    """Set `outputs` from `inputs` and `layer`, whose last row is the biases."""
    input_count, output_count = inputs.shape[1], outputs.shape[1]
    for row in range(len(inputs)):
        for column in range(output_count):
            outputs[row, column] = layer[input_count, column]
    # Four inputs share each load and store of a sum.
    for index in range(0, input_count - 3, 4):
        weights = layer[index : index + 4]
        for row in range(len(inputs)):
            values = inputs[row, index : index + 4]
            a, b, c, d = values[0], values[1], values[2], values[3]
            for column in range(output_count):
                first_sum = a * weights[0, column] + b * weights[1, column]
                second_sum = c * weights[2, column] + d * weights[3, column]
                outputs[row, column] += first_sum + second_sum
    for row in range(len(inputs)):
        for index in range(input_count - input_count % 4, input_count):
            for column in range(output_count):
                outputs[row, column] += inputs[row, index] * layer[index, column]
        for column in range(output_count):
            outputs[row, column] = max(outputs[row, column], np.float32(min_output))
