import pytest

from captioner.data.english import fix_articles, uses_articles
from captioner.data.vocabulary import UNKNOWN, Vocabulary


def learn(*captions, start=None, min_count=1, one_article=False):
    return (start or Vocabulary()).grown(captions, min_count, one_article=one_article)


@pytest.mark.parametrize(
    "text", ["a man's T-shirt (red) isn't $5", "the NASA logo in Köln", "красный стул 50%"]
)
def test_text_comes_back_as_it_was_written(text):
    vocabulary = learn(text)
    assert vocabulary.decode(vocabulary.encode(text)) == text


def test_a_capital_that_opens_a_sentence_is_not_the_words_spelling():
    vocabulary = learn("Dogs run", "Dogs sit", "two dogs", "IKEA chair")
    assert vocabulary.decode(vocabulary.encode("DOGS ikea")) == "dogs IKEA"


def test_growing_keeps_old_numbers_and_drops_rare_words():
    old = learn("a cat")
    new = learn("a Paris bus", "the Paris cat", start=old, min_count=2)
    assert new.encode("a cat paris bus") == [*old.encode("a cat"), len(old), UNKNOWN]


def test_one_article_is_spelt_to_suit_the_next_word():
    vocabulary = learn("An owl and a cat", one_article=True)
    assert vocabulary.decode(vocabulary.encode("a owl and an cat")) == "an owl and a cat"


def test_articles_follow_sound_not_spelling():
    an = ["hour", "umbrella", "unmade", "x-ray", "RV", "SUV", "LCD", "8", "18th", "onion", "upside"]
    a = ["uniform", "urinal", "used", "one-way", "European", "horse", "sky", "gym", "TV", "1800s"]
    assert [fix_articles(f"a {word}") for word in an] == [f"an {word}" for word in an]
    assert [fix_articles(f"An {word}") for word in a] == [f"A {word}" for word in a]
    assert fix_articles("vitamin A in a egg") == "vitamin A in an egg"


def test_other_languages_keep_their_own_a():
    assert uses_articles([["an", "owl"]] * 3)
    assert uses_articles([["a", "ave"], ["a", "onda"], ["a", "ilha"]]) is False
    assert uses_articles([["a", "cat"]] * 9) is None
