"""Boosted phrases on a byte model."""


def test_boost_waives_the_spelling_cost_of_unknown_bytes_of_a_character(train):
    model = train(["abc"], tokenizer="bytes")
    boosted, other = model.rank(["É", "我"], boosts={"É": 1.0}, details=True).ranking
    assert (boosted.text, boosted.terms.spelling_cost) == ("É", 0)
    assert other.terms.spelling_cost > 0
