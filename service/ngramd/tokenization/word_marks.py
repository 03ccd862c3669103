"""The tokens by which speech toolkits write a word boundary, in labels and in character models."""

WORD_START = "▁"  # SentencePiece's prefix of a word's first piece
_SEPARATORS = frozenset(
    {"|", " ", "␣", WORD_START, "<space>", "[space]", "<sp>", "[sp]", "<spc>", "[spc]"}
)


def is_separator(token: str) -> bool:
    """Return whether `token`, in any letter case, is a name of the space between two words."""
    return token.lower() in _SEPARATORS
