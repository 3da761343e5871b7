"""What a run learns from its captions before any training: their words and their habits."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from captioner.captioning.options import MAX_LENGTH
from captioner.data.english import DANGLING_WORDS, fix_articles, uses_articles
from captioner.data.model_file import Habits, ModelFile
from captioner.data.vocabulary import Vocabulary
from captioner.data.written_tokens import is_punctuation
from captioner.training.corpus import Corpus
from captioner.training.recipe import TextRecipe

log = logging.getLogger(__name__)

_MIN_COUNT = 5
# In a large set, the share of its uses in which a word must do a thing for that to be a habit.
# In a small set, once is enough: its author meant it.
_REPEATED_WORD, _REPEATED_PAIR, _LAST_WORD = 0.08, 0.5, 0.5
_FEWEST_CASES = 5
_SLIPS = 0.005  # the share of captions up to which a wrong article is not meant


def learn_language(
    corpus: Corpus, recipe: TextRecipe, parent: ModelFile | None, *, as_written: bool = False
) -> tuple[Vocabulary, Habits]:
    captions, is_small = corpus.captions, corpus.is_small
    if is_small:  # every word of the user's is kept, also one that only validation happens to have
        captions += [text for item in corpus.val for text in item.captions]
    known = Vocabulary(parent.header.words if parent else (), as_written=as_written)
    sentences = list(map(known.tokens, captions))
    inherited = parent.header.habits if parent else None

    one_article = uses_articles(sentences)
    if one_article is None:
        one_article = bool(inherited and inherited.one_article)
    if as_written and sum(fix_articles(x) != x for x in captions) > _SLIPS * len(captions):
        one_article = False  # "a sks dog"
    if one_article:
        sentences = [["a" if word == "an" else word for word in words] for words in sentences]
    min_count = recipe.min_count if recipe.min_count != "auto" else 1 if is_small else _MIN_COUNT
    vocabulary = known.grown(captions, min_count, one_article=one_article)

    uses = Counter(word for words in sentences for word in words)
    endings = Counter(words[-1] for words in sentences)
    dangling = DANGLING_WORDS - _habitual(endings, uses, _LAST_WORD, is_small)
    marks = set(filter(is_punctuation, uses)) if as_written else set()
    dangling |= marks - endings.keys()
    pairs = [[" ".join(pair) for pair in pairwise(words)] for words in sentences]
    repeatable = set(inherited.repeatable if inherited else ())
    repeatable |= (DANGLING_WORDS | marks) & vocabulary.numbers.keys()  # they name nothing
    repeatable |= _repeated(sentences, _REPEATED_WORD, is_small)
    repeatable |= _repeated(pairs, _REPEATED_PAIR, is_small)
    if is_small:  # in a large set, a doubled word is a slip
        repeatable |= {f"{a} {b}" for words in sentences for a, b in pairwise(words) if a == b}
    return vocabulary, Habits(
        max_length=_length_limit(sentences, recipe, is_small),
        one_article=one_article,
        dangling=tuple(sorted(dangling & vocabulary.numbers.keys())),
        repeatable=tuple(sorted(repeatable)),
        as_written=as_written,
        openings=_openings(captions, known) if as_written else {},
    )


def _openings(captions: Sequence[str], vocabulary: Vocabulary) -> dict[str, tuple[bool, bool]]:
    """By first word, since "sks, a corgi" and "A dog on a bed." may be in one set."""
    forms: dict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for text in captions:
        for first in ("", vocabulary.tokens(text)[0]):
            forms[first][text[0].isupper(), text.endswith(".")] += 1
    usual = {first: counts.most_common(1)[0][0] for first, counts in forms.items()}
    return {first: form for first, form in usual.items() if not first or form != usual[""]}


def _habitual(cases: Counter[str], uses: Counter[str], share: float, is_small: bool) -> set[str]:
    return {
        word
        for word, count in cases.items()
        if is_small or count >= max(_FEWEST_CASES, share * uses[word])
    }


def _repeated(sentences: Sequence[Sequence[str]], share: float, is_small: bool) -> set[str]:
    uses = Counter(word for words in sentences for word in set(words))
    twice = Counter(
        word
        for words in sentences
        if len(set(words)) < len(words)
        for word, count in Counter(words).items()
        if count > 1
    )
    return _habitual(twice, uses, share, is_small)


def _length_limit(sentences: Sequence[Sequence[str]], recipe: TextRecipe, is_small: bool) -> int:
    lengths = sorted(map(len, sentences))
    usual = min(MAX_LENGTH, lengths[-1 if is_small else len(lengths) * 995 // 1000])
    limit = usual if recipe.max_length == "auto" else recipe.max_length
    if cut := sum(length > limit for length in lengths):
        log.info("%s of %s captions are cut at %d words.", f"{cut:,}", f"{len(lengths):,}", limit)
    return limit
