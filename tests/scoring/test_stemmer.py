import random

from nltk.stem.snowball import EnglishStemmer

from captioner.scoring.meteor import stemmer
from captioner.scoring.meteor.lexicon import lexicon


def test_stems_are_nltks_on_real_words_and_on_heaps_of_endings():
    rng = random.Random(0)
    pieces = [*stemmer._STEP_2, *stemmer._STEP_3, *stemmer._STEP_4, *stemmer._PAST]
    pieces += ["ies", "sses", "'s", "’", "ll", "at", "iz", "gener", *"abeiotuywxsé" * 3]
    listed = [entry.split("\t")[0] for entry in lexicon()._entries[::10]]
    words = [*lexicon()._irregular, *listed, *stemmer._WHOLE_WORDS]
    words += ["".join(rng.choices(pieces, k=rng.randint(1, 5))) for _ in range(10_000)]
    expected = EnglishStemmer().stem
    assert [word for word in words if stemmer.stem(word) != expected(word)] == []
