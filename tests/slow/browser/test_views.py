"""Each view, against values computed by hand from cases/arpa/clean.arpa and from "I am Sam"."""

import math
import re

import pytest
from playwright.sync_api import expect


def double_click_slowly(playground, button):
    """Double-click `button`, such that the result is updated between the two clicks."""
    button.click()
    playground.wait_until_idle()
    playground.page.mouse.down(click_count=2)
    playground.page.mouse.up(click_count=2)
    playground.wait_until_idle()


class TestScore:
    def test_typing_updates_measures_and_colors(self, open_tab):
        playground = open_tab(text="")
        playground.get_field("text").press_sequentially("The boat bends.")
        playground.wait_until_idle()
        # 0.7 * 0.6 * 0.02 * 0.5 = 0.0042, and 0.0042 ** -(1/4) = 3.928.
        assert playground.get_measures() == {
            "Probability": "0.0042",
            "Log probability (ln)": "−5.47",
            "Perplexity": "3.928",
            "Tokens": "4",
            "Unknown": "0",
            "Skipped": "1",
        }
        assert playground.get_texts(".passage") == ["The boat bends.</s>"]
        expected = [(math.log(p) / math.log(0.02)) ** 2 for p in (0.7, 0.6, 0.02, 0.5)]
        assert playground.get_levels(".token") == pytest.approx(expected, abs=1e-4)

    def test_context_base_bos_and_eos_change_the_probability(self, open_tab):
        playground = open_tab(context="the", text="boat")
        playground.get_field("eos").uncheck()
        playground.get_field("base").select_option("10")
        playground.wait_until_idle()
        assert playground.get_measures()["Probability"] == "0.6"
        assert playground.get_measures()["Log probability (log₁₀)"] == "−0.22"
        playground.get_field("bos").uncheck()
        playground.wait_until_idle()
        assert playground.get_measures()["Probability"] == "0.45"

    def test_hover_and_focus_show_probability_and_order(self, open_tab, page):
        playground = open_tab(text="the boat bends")
        playground.panel.locator(".token").nth(1).hover()
        expect(playground.tooltip).to_have_text(
            "“boat” probability 0.6 · 0.74 bits matched order 3"
        )
        playground.get_field("eos").focus()
        playground.press_keys("Tab", "ArrowRight", "ArrowRight")
        expect(playground.tooltip).to_contain_text("probability 0.02 · 5.64 bits matched order 1")
        page.keyboard.press("Escape")
        expect(playground.tooltip).to_be_hidden()

    def test_unknown_words_are_marked_by_code_point(self, open_tab):
        playground = open_tab(text="🦆🦆 the 𝒷aot drifts\nthe river")
        tokens = ["🦆🦆", "the", "𝒷aot", "drifts", "</s>", "the", "river", "</s>"]
        assert playground.get_texts(".token") == tokens
        assert playground.get_texts(".token.unknown") == ["🦆🦆", "𝒷aot"]

    def test_zero_and_undefined_are_explained(self, open_tab):
        playground = open_tab(model="mle", text="I am Sam")
        assert playground.get_measures()["Probability"] == "0.111"
        assert playground.get_texts(".note") == []
        playground.fill_fields(text="I am ham")
        assert list(playground.get_measures().values()) == ["0", "−∞", "∞", "4", "0"]
        assert playground.get_texts(".impossible") == ["ham"]
        assert playground.get_texts(".note")[0].startswith(
            "Zero: the corpus has the context of “ham”"
        )
        playground.fill_fields(context="wombat", text="am")
        assert playground.get_measures()["Probability"] == "undefined"
        assert playground.get_texts(".note")[0].startswith("Undefined: the corpus lacks")

    def test_underflowed_probability_is_computed_from_its_log(self, open_tab):
        playground = open_tab(model="rare", text="teh " * 50)
        assert playground.get_measures()["Probability"] == "3.2 × 10⁻³³⁶"  # 10 ** -(335 + 0.5)
        assert "underflow" in playground.get_texts(".note")[0]

    def test_empty_text_has_undefined_perplexity(self, open_tab):
        measures = open_tab(text="").get_measures()
        assert (measures["Probability"], measures["Perplexity"]) == ("0.0588", "undefined")

    def test_unnormalized_model_shows_scores(self, open_tab):
        playground = open_tab(model="stupid", text="I am Sam")
        assert playground.get_measures() == {
            "Log score (ln)": "−2.2",
            "Tokens": "4",
            "Unknown": "0",
        }
        assert len(playground.get_texts(".note")) == 1

    def test_rare_words_have_distinct_colors_in_order_of_surprisal(self, open_tab):
        playground = open_tab(model="rare", text="teh store milk")
        teh, store, milk, _ = playground.get_levels(".token")
        assert (teh, store, milk) == pytest.approx([1, (4.7 / 6.7) ** 2, (5.1 / 6.7) ** 2])
        assert len(set(playground.get_background_colors(".token"))) == 4

    def test_unknown_word_is_the_strongest_color_even_if_unk_is_probable(self, open_tab):
        playground = open_tab(model="min-count", text="wombat am")
        unknown_level, *known_levels = playground.get_levels(".token")
        assert unknown_level == 1 >= max(known_levels)
        unknown_color, *known_colors, legend_color = playground.get_background_colors(
            ".token, .swatch"
        )
        assert unknown_color == legend_color not in known_colors

    def test_character_model_joins_context_and_text_without_a_space(self, open_tab):
        playground = open_tab(model="characters", context="S", text="am")
        assert playground.get_texts(".passage") == ["Sam</s>"]


class TestCorrect:
    def test_edits_are_inline_at_code_point_offsets(self, open_tab):
        playground = open_tab("Correct", "spelling", text="🦆🦆 The baot drifts 𝒷\nslowley <b>")
        assert playground.get_texts("del") == ["baot", "slowley"]
        assert playground.get_texts("ins") == ["boat", "slowly"]
        assert playground.get_texts(".passage") == ["🦆🦆 The baotboat drifts 𝒷\nslowleyslowly <b>"]
        playground.panel.get_by_role("button", name="Copy corrected text").click()
        assert playground.read_clipboard() == "🦆🦆 The boat drifts 𝒷\nslowly <b>"

    def test_selected_alternative_is_copied_and_persists_during_typing(self, open_tab):
        playground = open_tab("Correct", "spelling", text="the bcoat drifts")
        playground.panel.get_by_role("button", name="bcoat, corrected to boat").click()
        playground.panel.get_by_role("menuitemradio", name=re.compile("^coat")).click()
        expect(playground.panel.get_by_role("menu")).to_have_count(0)
        playground.fill_fields(text="the bcoat drifts slowly")
        playground.panel.get_by_role("button", name="Copy corrected text").click()
        assert playground.read_clipboard() == "the coat drifts slowly"

    def test_keyboard_opens_and_closes_the_menu_and_reverts_an_edit(self, open_tab):
        playground = open_tab("Correct", "spelling", text="the baot drifts slowley")
        playground.get_field("min_posterior").focus()
        playground.press_keys("Tab", "ArrowRight", "Enter")
        expect(playground.panel.get_by_role("menuitemradio", checked=True)).to_be_focused()
        playground.press_keys("Escape")
        expect(playground.panel.get_by_role("menu")).to_have_count(0)
        playground.press_keys("Enter", "End", "Enter")
        expect(playground.panel.get_by_role("button", name="slowley, unchanged")).to_be_focused()
        assert playground.get_texts("ins") == ["boat"]

    def test_dictionary_and_minimum_probability_suppress_edits(self, open_tab):
        playground = open_tab("Correct", "spelling", text="the baot drifts slowley")
        playground.fill_fields(keep_words="canoe, Baot")
        assert playground.get_texts("del") == ["slowley"]
        playground.fill_fields(text="the bcoat drifts")
        assert playground.get_texts("ins") == ["boat"]
        playground.fill_fields(min_posterior="1")
        assert playground.get_texts(".summary") == ["No corrections."]

    def test_unsupported_model_shows_the_reason(self, open_tab):
        playground = open_tab("Correct", "mle")
        expect(playground.panel.get_by_role("alert")).to_contain_text("smoothed model")


class TestComplete:
    def test_completions_match_the_library(self, open_tab, arpa_model):
        playground = open_tab("Complete", prefix="the b", max_words="2")
        expected = arpa_model.complete(prefix="the b", max_words=2).completions
        assert playground.get_texts(".choice bdi") == [item.text for item in expected]
        assert playground.get_texts(".value") == [
            "< 0.01%" if item.probability < 1e-4 else f"{item.probability:.1%}" for item in expected
        ]
        assert playground.get_texts(".choice b")[0] == "oat drifts"

    def test_keyboard_and_double_click_accept_one_completion(self, open_tab):
        playground = open_tab("Complete", max_words="1", prefix="the b")
        field = playground.get_field("prefix")
        playground.press_keys("ArrowDown", "ArrowDown", "Enter")
        expect(field).to_have_value("the bends ")
        playground.fill_fields(prefix="th")
        playground.press_keys("Enter")
        expect(field).to_have_value("the ")
        playground.wait_until_idle()
        double_click_slowly(playground, playground.panel.locator(".choice").first)
        expect(field).to_have_value("the boat ")


class TestRank:
    def test_posteriors_are_displayed_in_descending_order(self, open_tab):
        playground = open_tab("Rank", context="the", candidates="river\n\nboat\n", following="")
        # 0.6 against 0.2545.
        assert playground.get_texts("li b") == ["boat", "river"]
        assert playground.get_texts(".value") == ["70.2%", "29.8%"]
        assert playground.get_levels(".bar") == pytest.approx([0.7021, 0.2979], abs=1e-4)
        assert playground.get_texts(".comparison")[1] == (
            "2.4 times less probable, and below the best from “river” on."
        )

    @pytest.mark.parametrize(
        ("candidates", "following", "token"),
        [
            ("boat\nriver", "bends", "bends"),  # boat is better until the word after it
            ("boat\nbaot", "drifts", "baot"),
            ("boat drifts\nboat boat drifts", "slowly", "boat"),  # an insertion
            ("boat drifts\nboat", "slowly", "slowly"),  # a deletion
        ],
    )
    def test_divergence_is_marked_in_the_worse_candidate(
        self, open_tab, candidates, following, token
    ):
        playground = open_tab("Rank", context="the", candidates=candidates, following=following)
        assert (
            playground.get_texts(".divergence")
            == playground.get_texts("li:last-child .divergence")
            == [token]
        )

    def test_tied_and_impossible_candidates_are_explained(self, open_tab):
        playground = open_tab("Rank", "mle", context="I", candidates="ham\nam\nam", following="")
        assert playground.get_texts(".value") == ["50.0%", "50.0%", "0.0%"]
        _, tied, impossible = playground.get_texts(".comparison")
        assert tied == "Tied with the best."
        assert impossible.startswith("Zero:")

    def test_scores_and_weight_change_the_ranking(self, open_tab):
        playground = open_tab("Rank", context="the", candidates="boat\n\nriver", scores="−1\n\n1")
        assert playground.get_texts(".value") == ["82.8%", "17.2%"]  # √0.2545 * e against √0.6 / e
        playground.fill_fields(lm_weight="1")
        # 0.2545 * e against 0.6 / e.
        assert playground.get_texts("li b") == ["river", "boat"]
        assert playground.get_texts(".value") == ["75.8%", "24.2%"]
        assert playground.get_texts(".terms")[0] == "score 1 · total −0.37"
        assert "the model alone prefers it" in playground.get_texts(".comparison")[1]
        playground.fill_fields(lm_weight="0")
        assert playground.get_texts(".value") == ["88.1%", "11.9%"]  # e against 1 / e

    def test_invalid_score_names_its_line(self, open_tab):
        playground = open_tab("Rank", candidates="boat\nriver", scores="1\n1,5")
        assert playground.get_texts(".error") == [
            "Line 2 of the scores must be a number, got “1,5”."
        ]
        playground.fill_fields(scores="1\n2\n3")
        assert playground.get_texts(".error") == ["Line 3 has a score but no candidate."]

    @pytest.mark.parametrize(
        ("modified", "stale"), [("context", "following"), ("following", "context")]
    )
    def test_last_example_field_is_cleared_when_the_others_change(self, open_tab, modified, stale):
        playground = open_tab("Rank", "english", candidates="am")
        expect(playground.get_field(stale)).not_to_have_value("")
        playground.fill_fields(**{modified: "Sam"})
        expect(playground.get_field(stale)).to_have_value("")
        assert stale not in playground.get_texts("code")[0]

    def test_unknown_context_words_and_skipped_tokens_are_reported(self, open_tab):
        playground = open_tab("Rank", context="the wombat", candidates="boat,")
        assert playground.get_texts(".note") == ["The context has 1 unknown word."]
        assert playground.get_texts(".terms")[0].startswith("1 token skipped")


class TestPredict:
    def test_double_click_appends_one_token(self, open_tab):
        playground = open_tab("Predict", context="the")
        double_click_slowly(playground, playground.panel.locator(".choice").first)
        expect(playground.get_field("context")).to_have_value("the boat")

    @pytest.mark.parametrize(
        ("model", "context", "expected"),
        [
            ("punctuation", "yes", "yes,"),
            ("chinese", "我爱", "我爱北"),
            ("characters", "Sa", "Sam"),
        ],
    )
    def test_token_is_appended_without_a_space_where_text_has_none(
        self, open_tab, model, context, expected
    ):
        playground = open_tab("Predict", model, context=context)
        playground.panel.locator(".choice").first.click()
        expect(playground.get_field("context")).to_have_value(expected)

    def test_disabled_partial_characters_are_explained(self, open_tab):
        playground = open_tab("Predict", "bytes", context="我")
        expect(playground.panel.locator(".choice").first).to_be_disabled()
        assert "multi-byte character" in playground.get_texts(".note")[0]

    def test_click_appends_the_token_and_undo_removes_it(self, open_tab):
        playground = open_tab("Predict", context="the")
        assert playground.get_texts(".choice")[:2] == ["boat60.0%order 3", "river25.5%order 2"]
        assert playground.get_levels(".bar")[:2] == pytest.approx([1, 0.2545 / 0.6], abs=1e-3)
        playground.panel.get_by_role("button", name="boat").click()
        playground.wait_until_idle()
        expect(playground.get_field("context")).to_have_value("the boat")
        assert playground.get_texts(".choice")[0] == "drifts80.0%order 3"
        playground.panel.get_by_role("button", name="Undo").click()
        expect(playground.get_field("context")).to_have_value("the")

    def test_repeated_enter_appends_the_best_tokens(self, open_tab, page):
        playground = open_tab("Predict", context="")
        playground.panel.locator(".choice").first.focus()
        for _ in range(6):
            page.keyboard.press("Enter")
            playground.wait_until_idle()
        expect(playground.get_field("context")).to_have_value("the boat drifts slowly\nthe")

    def test_unseen_context_is_explained(self, open_tab):
        playground = open_tab("Predict", "mle", context="wombat")
        assert playground.get_texts(".note")[0].startswith("Undefined:")

    def test_unnormalized_scores_are_not_percentages(self, open_tab):
        playground = open_tab("Predict", "stupid", context="I")
        assert playground.get_texts(".choice")[0] == "am0.67order 2"

    def test_samples_match_the_library_for_seed_and_temperature(self, open_tab, arpa_model):
        playground = open_tab("Predict", context="the", seed="11", temperature="1.5")
        expected = arpa_model.generate("the", samples=3, max_tokens=30, temperature=1.5, seed=11)
        displayed = [text.strip() for text in playground.get_texts(".sample")]
        assert displayed == [sample.text for sample in expected.samples]
        playground.fill_fields(temperature="0")
        assert playground.get_texts(".samples .passage") == ["the boat drifts slowly"]


class TestMatrix:
    def test_mle_model_distinguishes_zero_from_undefined(self, open_tab):
        playground = open_tab("Matrix", "mle", words="I am Sam wombat am")
        assert playground.get_texts("th[scope=row]") == ["I", "am", "Sam", "wombat"]
        assert playground.get_texts("th .unknown") == ["wombat", "wombat"]
        assert playground.get_texts(".cell") == [
            *("0", "0.67", "0", "0"),
            *("0", "0", "0.5", "0"),
            *("0.5", "0", "0", "0"),
            *("?", "?", "?", "?"),
        ]
        assert playground.get_texts(".entry") == [
            "stored in the model (3)",
            "0zero (9)",
            "?undefined (4)",
        ]
        zero_color, undefined_color = playground.get_background_colors(".swatch:not(.stored)")
        assert set(playground.get_background_colors(".cell.zero")) == {zero_color}
        assert set(playground.get_background_colors(".cell.undefined")) == {undefined_color}
        assert zero_color != undefined_color

    def test_smoothed_model_marks_unseen_pairs(self, open_tab):
        playground = open_tab("Matrix", "mle", words="I am")
        playground.select_model("english")
        assert len(playground.get_texts(".cell.smoothed")) == 3
        assert playground.get_texts(".cell.zero") == []
        playground.get_field("words").focus()
        playground.press_keys("Tab", "ArrowDown")
        expect(playground.tooltip).to_contain_text("“I” after “am”")
        expect(playground.tooltip).to_contain_text("from smoothing")

    def test_too_many_words_show_an_error(self, open_tab):
        playground = open_tab("Matrix", words=" ".join("abcdefghijklm"))
        expect(playground.panel.get_by_role("alert")).to_contain_text("at most 12 words")

    def test_special_tokens_and_punctuation_have_no_false_probability(self, open_tab):
        playground = open_tab("Matrix", "mle", words="<s> I am. , </s>")
        assert playground.get_texts("th[scope=row]") == ["<s>", "I", "am", ",", "</s>"]
        assert playground.get_texts(".cell") == [
            *("–", "0.67", "0", "–", "0"),
            *("–", "0", "0.67", "–", "0"),
            *("–", "0", "0", "–", "0.5"),
            *("–", "–", "–", "–", "–"),
            *("–", "–", "–", "–", "–"),
        ]
        assert playground.get_texts(".cell.smoothed") == []
        expect(playground.panel).to_contain_text("1 token of punctuation skipped")

    @pytest.mark.parametrize(
        ("model", "words", "expected"),
        [
            ("chinese", "爱 北京", ["smoothed", "stored", "smoothed", "smoothed"]),
            # The corpus has 爱北 and 北海, but not 爱北海.
            ("chinese", "爱 北海", ["smoothed"] * 4),
            ("bytes", "我 爱", ["smoothed", "chained", "smoothed", "smoothed"]),
            ("punctuation", "sir .", ["smoothed", "stored", "invalid", "invalid"]),
            # The model stores "I <unk>", but the corpus has no "I wombat".
            ("min-count", "I wombat", ["smoothed", "oov", "oov", "oov"]),
        ],
    )
    def test_only_pairs_of_the_corpus_are_marked_as_stored(self, open_tab, model, words, expected):
        cells = open_tab("Matrix", model, words=words).panel.locator(".cell")
        assert cells.evaluate_all("cells => cells.map(cell => cell.classList[1])") == expected
