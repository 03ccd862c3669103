"""Quantized matrices: each row is a vector of integers times one scale."""

from typing import NamedTuple, Self

import numpy as np

from ngramd.common.arrays import Array, Float32Array
from ngramd.io.container import ModelFile

# At 4 bits a byte holds two columns. At 32 bits the codes are the values.
CODE_DTYPES: dict[int, type[np.generic]] = {4: np.int8, 8: np.int8, 16: np.int16, 32: np.float32}


class Matrix(NamedTuple):
    codes: Array
    scales: Float32Array  # [row_count, 1]
    column_count: int
    bits: int

    @classmethod
    def from_values(cls, values: Float32Array, bits: int) -> Self:
        """Return `values` quantized to `bits` bits each."""
        scales = np.ones((len(values), 1), np.float32)
        if bits == 32:
            return cls(values, scales, values.shape[1], bits)
        max_magnitudes = np.abs(values).max(axis=1, keepdims=True)
        np.divide(max_magnitudes, 2 ** (bits - 1) - 1, out=scales, where=max_magnitudes > 0)
        codes: Array = np.rint(values / scales).astype(CODE_DTYPES[bits])
        if bits == 4:
            left, right = np.hsplit(np.pad(codes, [(0, 0), (0, values.shape[1] % 2)]), 2)
            codes = left << 4 | right & 0xF
        return cls(codes, scales, values.shape[1], bits)

    @classmethod
    def from_file(
        cls, file: ModelFile, name: str, row_count: int, column_count: int, bits: int
    ) -> Self:
        """Return the matrix mapped from the sections `name` and `name`_scales of `file`."""
        codes_per_row = (column_count + 1) // 2 if bits == 4 else column_count
        codes = file.get_array(name, CODE_DTYPES[bits], row_count, codes_per_row)
        scales = file.get_array(f"{name}_scales", np.float32, row_count, 1)
        return cls(codes, scales, column_count, bits)

    def to_sections(self, name: str) -> dict[str, Array]:
        """Return the sections that `from_file` reads for `name`."""
        return {name: self.codes, f"{name}_scales": self.scales}

    def dequantize_rows(self, rows: slice | Array = slice(None)) -> Float32Array:
        """Return the matrix rows that `rows` selects, as float32 values."""
        codes = self.codes[rows]
        if self.bits == 32:
            return codes
        if self.bits == 4:
            codes = np.hstack([codes >> 4, codes << 4 >> 4])[:, : self.column_count]
        values = codes.astype(np.float32)
        values *= self.scales[rows]
        return values
