import re

from hypothesis import given
from hypothesis import strategies as st

from ngramd.vocabulary.scanner import pad_buffer, split_text


@given(st.text(" \t\n\r\0ab\xa0é", max_size=300))
def test_split_text_matches_regular_expression(text):
    utf8 = text.encode()
    spans, lines = split_text(pad_buffer(utf8))
    assert spans.tolist() == [list(m.span()) for m in re.finditer(rb"[^ \t\n\r\0]+", utf8)]
    ends = [match.start() for match in re.finditer(rb"[\n\r\0]", utf8 + b"\0")]
    assert lines.tolist() == [[int((spans[:, 0] < end).sum()), end] for end in ends]
