"""The operations of spelling on documents: markup and hyphenation around the corrector."""

from functools import partial

from msgspec.structs import replace

from ngramd.common.offsets import convert_offsets
from ngramd.schema.spelling import (
    Alternative,
    CompleteRequest,
    Completions,
    CorrectedText,
    CorrectedTexts,
    Correction,
    CorrectRequest,
    Markup,
    Suggestion,
)
from ngramd.scoring.scorer import Scorer
from ngramd.spelling.completion import complete_phrase
from ngramd.spelling.corrector import Corrector, prepare_spelling
from ngramd.spelling.dictionary import Dictionary
from ngramd.spelling.dictionary_selection import select_dictionary
from ngramd.spelling.error_model import ErrorModel
from ngramd.spelling.markup.hyphenation import has_divided_words, join_divided_words
from ngramd.spelling.markup.plain_text import extract_plain_prose, has_emphasis, join_embedded_code
from ngramd.spelling.markup.prose import Prose
from ngramd.spelling.word_trie import normalize_word
from ngramd.tokenization.unicode import to_utf8


def correct_spelling(
    scorer: Scorer,
    request: CorrectRequest,
    error_model: ErrorModel | None = None,
    dictionaries: tuple[Dictionary, ...] = (),
) -> CorrectedText | CorrectedTexts:
    """Return `request.text` corrected, or each of `request.texts`."""
    dictionary = select_dictionary(scorer.model, dictionaries)
    is_word = partial(_is_word, scorer, dictionary)
    if request.context and request.markup != "text":
        to_utf8(request.context, "context")
        request = replace(request, context=_parse_markup(request.context, request.markup).text)
    corrector = Corrector(scorer, request, error_model, dictionary)

    def correct_document(source: str, parameter: str) -> CorrectedText:
        to_utf8(source, parameter)
        if request.markup == "text" and not (has_divided_words(source) or has_emphasis(source)):
            result = CorrectedText(source, *corrector.list_edits(join_embedded_code(source)))
        else:
            prose = join_divided_words(_parse_markup(source, request.markup), is_word)
            result = CorrectedText(source, *corrector.list_edits(join_embedded_code(prose.text)))
            _map_to_source(result, prose)
        result.text = apply_corrections(source, result.corrections)
        convert_offsets([*result.corrections, *result.suggestions], source, request.offset_unit)
        return result

    if request.texts is None:
        return correct_document(request.text or "", "text")
    return CorrectedTexts([correct_document(text, "texts") for text in request.texts])


def complete_spelling(
    scorer: Scorer,
    request: CompleteRequest,
    error_model: ErrorModel | None = None,
    dictionaries: tuple[Dictionary, ...] = (),
) -> Completions:
    """Return the most probable completions of `request.prefix`."""
    dictionary = select_dictionary(scorer.model, dictionaries)
    return complete_phrase(scorer, request, error_model, dictionary)


def warm_up_spelling(
    scorer: Scorer, error_model: ErrorModel | None = None, dictionaries: tuple[Dictionary, ...] = ()
) -> None:
    """Load all that the operations above need with these arguments, so that no request waits."""
    if scorer.tokenizer.has_word_units and scorer.model.smoothed:
        prepare_spelling(scorer, error_model, select_dictionary(scorer.model, dictionaries))


def apply_corrections(text: str, corrections: list[Correction]) -> str:
    """Return `text` with `corrections`, which are sorted and count code points."""
    parts, offset = [], 0
    for correction in corrections:
        parts += [text[offset : correction.start], correction.replacement]
        offset = correction.end
    return "".join([*parts, text[offset:]])


def _parse_markup(source: str, markup: Markup) -> Prose:
    # The parsers are imported on first use, because every command imports this module.
    if markup == "markdown":
        from ngramd.spelling.markup.markdown import extract_markdown_prose

        return extract_markdown_prose(source)
    if markup == "html":
        from ngramd.spelling.markup.html import extract_html_prose

        return extract_html_prose(source)
    return extract_plain_prose(source)


def _is_word(scorer: Scorer, dictionary: Dictionary | None, word: str) -> bool:
    """Return whether `dictionary` has `word` or, if there is none, whether the model has it."""
    key = normalize_word(word)
    if dictionary is not None:
        return dictionary.find_entry(key).is_word
    return any(form in scorer.model.vocabulary for form in (word, key, key.title(), key.upper()))


def _map_to_source(result: CorrectedText, prose: Prose) -> None:
    """Make the edits of `result`, which refer to `prose.text`, refer to `prose.source`.

    An edit that the markup cannot express is dropped, as is a suggestion that has only such.
    """

    def map_edit(edit: Correction | Suggestion) -> bool:
        if not (span := prose.find_source_span(edit.start, edit.end)):
            return False
        rewrite = partial(prose.rewrite_source, edit.start, edit.end)
        alternatives = [
            Alternative(text, alternative.posterior)
            for alternative in edit.alternatives
            if (text := rewrite(alternative.text))
        ]
        if isinstance(edit, Correction):
            edit.replacement = rewrite(edit.replacement) or ""
            is_valid = bool(edit.replacement)
        else:
            is_valid = bool(alternatives or not edit.alternatives)
        edit.start, edit.end = span
        edit.original, edit.alternatives = prose.source[edit.start : edit.end], alternatives
        return is_valid

    result.corrections = list(filter(map_edit, result.corrections))
    result.suggestions = list(filter(map_edit, result.suggestions))
