"""The options of the calls that write a file: train, count, convert and adapt.

Each option's type, default, range and description is declared here once. The library validates
its keyword arguments against these structs, and the CLI derives its options from them.
"""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from ngramd.schema.records import FormatOption, OnErrorOption, TextFieldOption

ModelKind: TypeAlias = Literal["ngram", "suffix-array", "neural"]
SmoothingName: TypeAlias = Literal[
    "kneser-ney",
    "mle",
    "add-k",
    "laplace",
    "jelinek-mercer",
    "absolute",
    "linear",
    "good-turing",
    "katz",
    "witten-bell",
    "stupid-backoff",
]
Bits: TypeAlias = Literal[4, 8, 16, 32]
Case: TypeAlias = Literal["keep", "lower", "upper"]

MAX_ORDER = 64
MAX_INT64 = 2**63 - 1
DEFAULT_ORDER = 5
DEFAULT_SMOOTHING: SmoothingName = "kneser-ney"
DEFAULT_EMBEDDING_SIZE, DEFAULT_HIDDEN_SIZE, DEFAULT_EPOCHS = 128, 384, 6

Order: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_ORDER)]
PositiveInt: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_INT64)]
NonNegativeInt: TypeAlias = Annotated[int, Meta(ge=0, le=MAX_INT64)]
Size: TypeAlias = str | int | float  # a number of bytes, or a string such as "100M"
# A path, or an iterable of lines and paths. It may be lazy, so it is validated as it is read.
TextInput: TypeAlias = Any

BitsOption: TypeAlias = Annotated[
    Bits | None,
    Meta(
        description="Bits for each stored value; 32 does not quantize. "
        "Default: 16 for fewer than a million n-grams, else 8."
    ),
]
MaxSizeOption: TypeAlias = Annotated[
    Size | None, Meta(description="Prune n-grams until the file has at most this size, as in 100M.")
]
_TOKENIZER = Meta(
    description="whitespace, words, words+punctuation, characters, bytes, or a SentencePiece or "
    "Hugging Face tokenizer file."
)
_CASE = Meta(description="The case that text is converted to before it is tokenized.")
_PROSE = Meta(description="Text is running prose, to be split into sentences.")

# Options whose value may be a path, and those whose value is a `Size`.
PATH_OPTIONS = ("temp_dir", "vocabulary", "heldout", "add_words")
SIZE_OPTIONS = ("memory", "max_size")


class ResourceOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options that change how a file is built, and never its content."""

    memory: Annotated[
        Size | None,
        Meta(description="The memory limit, as in 2G; the rest goes to disk. Default: 70% of all."),
    ] = None
    temp_dir: Annotated[
        str | None, Meta(description="The directory for temporary files. Default: the output's.")
    ] = None
    threads: Annotated[
        Annotated[int, Meta(ge=1, le=65_536)] | None,
        Meta(description="The number of threads. Default: one for each core."),
    ] = None
    progress: Annotated[bool, Meta(description="Show progress on standard error.")] = False


class CorpusOptions(ResourceOptions, frozen=True, kw_only=True):
    """The options of every call that encodes a corpus."""

    scheduler: Annotated[
        str | None,
        Meta(description="The address of a Dask scheduler whose workers share the temp directory."),
    ] = None
    format: FormatOption = None
    text_field: TextFieldOption = "text"
    on_error: OnErrorOption = "fail"
    tokenizer: Annotated[str, _TOKENIZER] = "whitespace"
    case: Annotated[Case, _CASE] = "keep"
    prose: Annotated[bool, _PROSE] = False
    vocabulary: Annotated[
        TextInput, Meta(description="Keep only the words in this list; others become <unk>.")
    ] = None
    max_vocabulary: Annotated[
        PositiveInt | None, Meta(description="Keep only this many of the most frequent words.")
    ] = None
    min_count: Annotated[
        PositiveInt | None, Meta(description="Keep only the words with at least this count.")
    ] = None


class CountOptions(CorpusOptions, frozen=True, kw_only=True):
    order: Annotated[Order, Meta(description="The length of the longest n-grams.")] = DEFAULT_ORDER


class TrainOptions(CorpusOptions, frozen=True, kw_only=True):
    """An option that only some kinds accept is None, or false, unless the caller sets it."""

    kind: Annotated[
        ModelKind,
        Meta(description="Tables of n-grams, counts of any length, or a feed-forward network."),
    ] = "ngram"
    order: Annotated[
        Order | None,
        Meta(description=f"The length of the longest n-grams. Default: {DEFAULT_ORDER}."),
    ] = None
    smoothing: Annotated[
        SmoothingName | None,
        Meta(
            description=f"The estimator. Default: {DEFAULT_SMOOTHING}. "
            "A suffix array takes jelinek-mercer (its default) or mle."
        ),
    ] = None
    k: Annotated[
        Annotated[float, Meta(gt=0, lt=1e12)] | None,
        Meta(description="The count that add-k adds. Default: fitted on held-out text, or 1."),
    ] = None
    discount: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(description="One fixed discount for kneser-ney, absolute or linear."),
    ] = None
    lambdas: Annotated[
        list[Annotated[float, Meta(ge=0, le=1)]] | None,
        Meta(
            description="The weights of jelinek-mercer: that of the uniform distribution, then "
            "one for each order. Default: fitted."
        ),
    ] = None
    heldout: Annotated[
        TextInput,
        Meta(description="Text on which parameters are fitted and perplexity is reported."),
    ] = None
    counts: Annotated[bool, Meta(description="The corpus lists n-grams and counts.")] = False
    prune: Annotated[
        list[NonNegativeInt] | None,
        Meta(
            description="Drop the n-grams with at most these counts, by order, as in 0,0,1. "
            "The last count applies to all higher orders."
        ),
    ] = None
    max_size: MaxSizeOption = None
    bits: BitsOption = None
    embedding_size: Annotated[
        Annotated[int, Meta(ge=1, le=4_096)] | None,
        Meta(description=f"Of a neural model. Default: {DEFAULT_EMBEDDING_SIZE}."),
    ] = None
    hidden_size: Annotated[
        Annotated[int, Meta(ge=1, le=16_384)] | None,
        Meta(description=f"Of a neural model. Default: {DEFAULT_HIDDEN_SIZE}."),
    ] = None
    epochs: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None,
        Meta(description=f"The maximum for a neural model. Default: {DEFAULT_EPOCHS}."),
    ] = None
    seed: Annotated[
        NonNegativeInt | None, Meta(description="The random seed of a neural model. Default: 0.")
    ] = None


class RewriteOptions(ResourceOptions, frozen=True, kw_only=True):
    """The options of every call that writes a model from existing ones.

    `tokenizer`, `case` and `prose` describe the source's text; None keeps the source's setting.
    """

    bits: BitsOption = None
    max_size: MaxSizeOption = None
    tokenizer: Annotated[str | None, _TOKENIZER] = None
    case: Annotated[Case | None, _CASE] = None
    prose: Annotated[bool | None, _PROSE] = None


class ConvertOptions(RewriteOptions, frozen=True, kw_only=True):
    vocabulary: Annotated[
        TextInput, Meta(description="The words of a KenLM binary that was built without them.")
    ] = None


class AdaptOptions(RewriteOptions, frozen=True, kw_only=True):
    format: FormatOption = None
    text_field: TextFieldOption = "text"
    on_error: OnErrorOption = "fail"
    heldout: Annotated[
        TextInput,
        Meta(
            description="Text on which the weight is fitted and perplexity is reported. "
            "Default: a sample of the corpus."
        ),
    ] = None
    weight: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(
            description="The interpolation weight of the new text. Default: fitted and, without "
            "held-out text, limited so that the perplexity of general text does not double."
        ),
    ] = None
    add_words: Annotated[
        TextInput,
        Meta(
            description="Words to add, one per line. A word followed by a tab and an existing word "
            "shares that word's contexts."
        ),
    ] = None
