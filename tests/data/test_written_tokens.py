import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.data.tokenizer import tokenize
from captioner.data.vocabulary import Vocabulary
from captioner.data.written_tokens import joined, written_tokens


@pytest.mark.parametrize(
    "text",
    [
        "sks, a corgi, close-up",
        "1girl,solo, long_hair, <lora:x-1:0.8>, (smile:1.2), :d, ^_^",
        'Rex\'s bowl (50 % full) says "Eat!" - 3.5 kg, $4/day...',
        "One dog runs. The other, approx. five, sleeps! Why?",
        "ခွေး တစ်ကောင် ပြေးနေသည်။",
        "ឆ្កែ\u200bមួយ កំពុងរត់។",
        "un chien : « Médor » ❤️ #chien",
    ],
)
def test_a_text_comes_back_as_written(text):
    vocabulary = Vocabulary(as_written=True).grown([text], 1, one_article=False)
    assert vocabulary.decode(vocabulary.encode(text)) == text


@given(st.text("aB1é\u0301 .,!'s-_(\"", max_size=16))
def test_only_spaces_and_a_last_stop_may_be_lost(text):
    text = " ".join(text.split())
    assert joined(written_tokens(text)) in (text, text.removesuffix("."))


def test_words_are_those_that_a_model_of_scorings_tokens_knows():
    text = "a man's t-shirt, in a close-up."
    assert [x for x in written_tokens(text) if x.strip() != ","] == tokenize(text)
