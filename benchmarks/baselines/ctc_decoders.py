"""CTC beam search with KenLM, by flashlight-text and by pyctcdecode."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Emissions: TypeAlias = NDArray[np.float32]
Decoder: TypeAlias = Callable[[Emissions], str]
# Takes the keywords lm_weight and word_bonus, and those of the decoder's pruning.
DecoderFactory: TypeAlias = Callable[..., Decoder]

WORD_SEPARATOR = "|"


def load_flashlight(path: Path, vocabulary: Sequence[str], labels: Sequence[str]) -> DecoderFactory:
    """Return a factory of lexicon decoders over the model `path`. Their logs have base 10."""
    from flashlight.lib.text import decoder, dictionary
    from flashlight.lib.text.decoder.kenlm import KenLM

    columns = {label.lower(): index for index, label in enumerate(labels)}
    words = [word for word in vocabulary if set(word) <= columns.keys()]
    model = KenLM(str(path), dictionary.Dictionary([*words, "<unk>"]))
    separator, start_state = columns[WORD_SEPARATOR], model.start(True)
    trie = decoder.Trie(len(labels), separator)
    for index, word in enumerate(words):
        trie.insert([*map(columns.get, word), separator], index, model.score(start_state, index)[1])
    trie.smear(decoder.SmearingMode.MAX)
    # A word ends only at a separator, so each utterance gets a last frame that emits one.
    last_frame = np.where(np.arange(len(labels)) == separator, 0, -30).astype(np.float32)

    def make_decoder(
        lm_weight: float, word_bonus: float, beam: int, threshold: float, tokens: int
    ) -> Decoder:
        options = decoder.LexiconDecoderOptions(
            beam_size=beam,
            beam_size_token=tokens,
            beam_threshold=threshold,
            lm_weight=lm_weight,
            word_score=word_bonus,
            unk_score=-np.inf,
            sil_score=0.0,
            log_add=False,
            criterion_type=decoder.CriterionType.CTC,
        )
        search = decoder.LexiconDecoder(options, trie, model, separator, 0, len(words), [], False)

        def decode_emissions(emissions: Emissions) -> str:
            frames = np.vstack([emissions, last_frame])
            best = search.decode(frames.ctypes.data, *frames.shape)[0]
            return " ".join(words[index] for index in best.words if index >= 0)

        return decode_emissions

    return make_decoder


def load_pyctcdecode(
    path: Path, vocabulary: Sequence[str], labels: Sequence[str]
) -> DecoderFactory:
    """Return a factory of decoders over the model `path`."""
    from pyctcdecode import build_ctcdecoder

    search = build_ctcdecoder([label.lower() for label in labels], str(path), vocabulary)

    def make_decoder(
        lm_weight: float, word_bonus: float, beam: int, threshold: float, label_threshold: float
    ) -> Decoder:
        def decode_emissions(emissions: Emissions) -> str:
            search.reset_params(alpha=lm_weight, beta=word_bonus)  # the decoders share `search`
            return str(
                search.decode(
                    emissions,
                    beam_width=beam,
                    beam_prune_logp=-threshold,
                    token_min_logp=-label_threshold,
                )
            )

        return decode_emissions

    return make_decoder
