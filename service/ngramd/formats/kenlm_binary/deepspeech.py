"""The dictionary of a DeepSpeech or Coqui STT `.scorer`.

A scorer is a KenLM binary without word strings, followed by a header and an OpenFst `ConstFst`
that accepts the words. Its arc labels are one plus the index of a character in the alphabet, and
each word ends in a space. In UTF-8 mode a label is a byte, and a word is one character.
"""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from ngramd.formats.kenlm_binary.binary_file import BinaryFile, align_offset

SCORER_MAGIC = b"EIRT"
SCORER_HEADER = struct.Struct("<4si?dd")  # magic, version, UTF-8 mode, alpha, beta
FST_SIGNATURE = b"\xd6\xfd\xb2\x7e\x05\0\0\0const\x08\0\0\0standard"
FST_HEADER = struct.Struct("<iiQQQQ")  # version, flags, properties, start, states, arcs
FST_ALIGNMENT = 16
STATE = np.dtype([("final_weight", "<f4"), ("first_arc", "<u4"), ("arcs", "<u4"), ("", "<u8")])
ARC = np.dtype([("label", "<u4"), ("output", "<u4"), ("weight", "<f4"), ("target", "<u4")])
ENGLISH_ALPHABET = " abcdefghijklmnopqrstuvwxyz'"  # of the released English models
MAX_WORD_LABELS = 1000
MAX_STEPS_PER_WORD = 200  # bounds the search in a corrupt dictionary, which may have cycles


def is_scorer(file: BinaryFile, offset: int) -> bool:
    """Return whether a scorer's header is at `offset` of `file`."""
    return file.read_bytes(offset, min(len(SCORER_MAGIC), file.size - offset)) == SCORER_MAGIC


def read_dictionary(file: BinaryFile, offset: int, characters: Sequence[str]) -> Iterator[bytes]:
    """Yield the words of the scorer at `offset` of `file`; none if its FST is unsupported.

    `characters` is the alphabet, with or without its space. If it is empty, that of the English
    models is assumed. The caller verifies each word against the hashes of the language model.
    """
    fst_offset = offset + SCORER_HEADER.size
    header_end = fst_offset + len(FST_SIGNATURE) + FST_HEADER.size
    if file.size < header_end or file.read_bytes(fst_offset, len(FST_SIGNATURE)) != FST_SIGNATURE:
        return
    paths = list(_read_paths(file, header_end))
    if SCORER_HEADER.unpack(file.read_bytes(offset, SCORER_HEADER.size))[2]:
        yield from (bytes(path) for path in paths if max(path) < 256)
        return
    letters = [
        character.encode() for character in characters or ENGLISH_ALPHABET if character != " "
    ]
    if paths and 0 < paths[0][-1] <= len(letters) + 1:
        letters.insert(paths[0][-1] - 1, b"")  # the space
        by_label = [b"", *letters]
        for path in paths:
            if max(path) < len(by_label):
                yield b"".join(map(by_label.__getitem__, path))


def _read_paths(file: BinaryFile, header_end: int) -> Iterator[tuple[int, ...]]:
    """Yield the labels of each accepted path of the FST in `file` after `header_end`."""
    header = file.read_bytes(header_end - FST_HEADER.size, FST_HEADER.size)
    start_state, state_count, arc_count = FST_HEADER.unpack(header)[3:]
    offset = align_offset(header_end, FST_ALIGNMENT)
    states = file.read_array(offset, STATE, state_count)
    arcs = file.read_array(align_offset(offset + states.nbytes, FST_ALIGNMENT), ARC, arc_count)
    file.check_invariant(
        start_state < state_count and arcs["target"].max(initial=0) < state_count,
        "the dictionary of its scorer refers to a state that it lacks",
    )
    is_final = np.isfinite(states["final_weight"]).tolist()
    first_arcs, arc_counts = states["first_arc"].tolist(), states["arcs"].tolist()
    transitions = arcs[["label", "target"]].tolist()
    remaining_steps = MAX_STEPS_PER_WORD * file.counts[0] + 10 * arc_count
    stack: list[tuple[int, tuple[int, ...]]] = [(start_state, ())]
    while stack and remaining_steps > 0:
        state, path = stack.pop()
        if is_final[state] and path:
            yield path
        successors = transitions[first_arcs[state] : first_arcs[state] + arc_counts[state]]
        file.check_invariant(
            len(path) < MAX_WORD_LABELS, "the dictionary of its scorer has a cycle"
        )
        stack += [(target, (*path, label)) for label, target in successors]
        remaining_steps -= len(successors)
