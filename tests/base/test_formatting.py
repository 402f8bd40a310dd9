import pytest

from latent_bandits.base.formatting import in_words


@pytest.mark.parametrize(
    ("items", "words"),
    [("", ""), ("a", "a"), ("abc", "a, b and c"), ("abcd", "a, b and 2 more")],
)
def test_a_list_is_cut_short_only_where_that_saves_a_term(items, words):
    assert in_words(list(items), most=3) == words
