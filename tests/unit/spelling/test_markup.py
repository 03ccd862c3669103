import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ngramd.spelling.markup.html import extract_html_prose
from ngramd.spelling.markup.markdown import extract_markdown_prose
from ngramd.spelling.markup.prose import NO_SOURCE

# In each case, `@` is a misspelling that is corrected, and `%` is one that is not prose.
TYPO, CORRECTION = "recieved", "received"
MARKDOWN_CASES = [
    "he **@** the letter, he _@_ the letter, he ~~@~~ it",
    "# He @ the letter {#%}\n\nHe @ é😀\n===\n",
    "> he\n> @ the letter\n\n- [x] he @ it\n  1. he @ it\n",
    "he `%` it ``a ` %`` he @\n\n```%\n%\n```\n\n~~~\n%\n~~~\n\n    he % it\n",
    "\ufeff---\r\ntitle: he % it\r\n---\r\nhe @ it\r\n",
    "+++\ntitle = he % it\n+++\nhe @ it\n",
    "a\n\n---\nhe @ it\n\n---\n",
    'he [@](% "he % it") the letter ![he @](%.png) <http://%.org/> [[%]]',
    'he [%] it, he [@][%] it, he [%][] it\n\n[%]: /% "he % it"\n',
    "he @[^%] it\n\n[^%]: he @ it\n",
    "| he @ | `%` |\n|---|---|\n| he @ it | b |\n",
    'he <b title="he % it">@</b> it <code>he % it</code> <!-- he % it --> $a % b$',
    '<div class="he % it">\nhe @ it\n<pre>\nhe % it\n\nhe % it\n</pre>\n</div>\n\nhe @ it',
    "he @&nbsp;it &amp; \\* {{ he % it }}",
]
HTML_CASES = [
    "<p class=\"he % it\" title='a > % it' % data-x=%>he <b>@</b> the letter</p>",
    "<!DOCTYPE html><title>he @ it</title><style>he % it</style><!-- he % it -->",
    "<script>if (a<b) he % it '</p>' % it</script><textarea>he % it</textarea>he @ it",
    "<pre>he <b>%</b> <pre>%</pre> % it</pre><CODE>%</CODE> <kbd>%</kbd> he @ it",
    "<ul><li>he @</li><li>he @<br>he @</li></ul>",
    "\ufeff😀 he\r\n@ it\rhe\n@&nbsp;it &eacute; &#x1F600; &bogus; a < b, he @ it",
    '<p spellcheck="false">he % <p>%</p> it</p><span translate=no>%</span> he @ it',
    "<svg/><img alt='he % it'>he @<sup>1</sup> it <a href='%",
]


def fill_template(template, word):
    return template.replace("%", TYPO).replace("@", word)


@pytest.mark.parametrize(
    ("markup", "template"),
    [
        *(("markdown", template) for template in MARKDOWN_CASES),
        *(("html", template) for template in HTML_CASES),
        ("text", 'he @ class="he % it" it'),
        ("text", "he @ <input\n  type=text % it> and data-x='he % it'"),
        ("text", "he **@** it, **he @ it**. He <b>@</b> it, (<EM>he @</EM>)"),
        ("text", "f(**%, **%) a**%**b **%/** *%* __%__ List<b>% `a **%**` <code>%</code>"),
        ("text", 'he said "he @ it", x < 1, he @ it, y > 2'),
    ],
)
def test_only_prose_is_corrected(model, markup, template):
    source = fill_template(template, TYPO)
    result = model.correct(source, markup=markup)
    assert result.text == fill_template(template, CORRECTION)
    assert [source[x.start : x.end] for x in result.corrections] == [TYPO] * template.count("@")
    assert TYPO not in [suggestion.original for suggestion in result.suggestions]


@pytest.mark.parametrize(
    ("markup", "source", "expected"),
    [
        ("html", "he <b>r</b>ecieved the letter", "he <b>r</b>eceived the letter"),
        ("html", "the <i>har</i><b>bor</b>r together", "the <i>har</i><b>bou</b>r together"),
        ("html", "i don&#39;tt think", "i don&#39;t think"),
        ("html", "he re&shy;cieved<wbr> it", "he re&shy;ceived<wbr> it"),
        ("markdown", "he re**cie**ved the letter", "he re**cei**ved the letter"),
        ("markdown", "we went to _gether_", "we went to _gether_"),  # `to_gether_` has no emphasis
        ("markdown", "the fer*r*ry leaves", "the fer*r*y leaves"),
        ("text", "he re\u00adcieved the letter", "he re\u00adceived the letter"),
        ("text", "he recie-\r\n  ved the letter", "he recei-\r\n  ved the letter"),
        ("markdown", "> he recie-\n> ved the letter", "> he recei-\n> ved the letter"),
        ("html", "he recie-<br>ved the letter", "he recei-<br>ved the letter"),
    ],
)
def test_correction_keeps_the_markup_inside_a_word(model, markup, source, expected):
    result = model.correct(source, markup=markup)
    assert result.text == expected
    assert all(source[x.start : x.end] == x.original for x in result.corrections)


@pytest.mark.parametrize(
    "text",
    ["he remem-\nbered the let\u00ad\nter", "a well-\nknown fact", "the har-\nbour", "a to-\n\nb"],
)
def test_right_word_with_a_line_end_hyphen_is_unchanged(model, text):
    result = model.correct(text)
    assert (result.text, result.suggestions) == (text, [])


@pytest.mark.parametrize(
    ("markup", "source"),
    [("html", "<p>the <a href=x>quick</a>\n<b>pilto</b>"), ("markdown", "the [quick](x)\n*pilto*")],
)
def test_context_flows_across_inline_markup(model, markup, source):
    (expected,) = model.correct("the quick pilto").corrections
    (correction,) = model.correct(source, markup=markup).corrections
    assert correction.posterior == pytest.approx(expected.posterior)


def test_utf16_offsets_count_surrogate_pairs(model):
    source = "😀😀 he <b>recieved</b> € 😀 the xqzrt"
    result = model.correct(source, markup="html", offset_unit="utf-16")
    spans = [(x.start, x.end) for x in (*result.corrections, *result.suggestions)]
    assert spans == [(11, 19), (33, 38)]
    assert result.text == source.replace(TYPO, CORRECTION)


FRAGMENTS = [
    *(
        "<b>",
        "</b>",
        "</>",
        "<code>",
        "<script>",
        "<!--",
        "-->",
        "<a ",
        "<div>",
        "&amp;",
        "&eacute",
    ),
    *("&NotEqualTilde;", "**", "```", "---\n", "](", "[^", "[[", "]]", "- ", "> ", "    ", "\r\n"),
    *("ab", "-\n", *"<>&*_`[]|#$\\=\"' \t\r\n\0é😀\ufeff\u00ad"),
]


@pytest.mark.parametrize("extract_prose", [extract_html_prose, extract_markdown_prose])
@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_each_letter_of_prose_maps_to_its_source_in_order(extract_prose, source):
    prose, offset = extract_prose(source), 0
    for character, start, end in zip(prose.text, prose.starts, prose.ends, strict=True):
        if start != NO_SOURCE:
            assert offset <= start < end <= len(source)
            assert not character.isalpha() or source[start:end] in (character, "&eacute")
            offset = end
