"""Turns a decoder's steps into sentences, by a model's habits and the user's options."""

import zlib
from collections.abc import Sequence

import numpy as np

from captioner.captioning.options import CaptionOptions
from captioner.captioning.rules import Rules
from captioner.captioning.search import Sentence, beam_search, sample
from captioner.captioning.subjects import Subject
from captioner.data.model_file import ModelFile
from captioner.data.written_tokens import is_closed
from captioner.runtime.decoder import Steps


class Writer:
    def __init__(self, model: ModelFile, options: CaptionOptions) -> None:
        header = model.header
        self._vocabulary, self._options = model.vocabulary, options
        self._openings = header.habits.openings
        self._rules = Rules(
            model.vocabulary,
            header.habits,
            banned=options.banned,
            allow_repeats=options.allow_repeats,
            synonyms=[
                (x.name, *x.synonyms)
                for x in header.concepts
                if x.synonyms and header.reach == "none"
            ],
        )
        self._beginning = model.vocabulary.encode(options.beginning)
        self._max_length = options.max_length or header.habits.max_length
        penalty = options.length_penalty
        self._length_penalty = header.length_penalty if penalty is None else penalty

    def write(self, steps: Steps, identities: Sequence[bytes | memoryview]) -> list[list[Sentence]]:
        """The best sentences for each picture. Its identity, such as its pixels, seeds draws."""
        options = self._options
        if options.sample:
            return sample(
                steps,
                [np.random.default_rng([options.seed, zlib.crc32(x)]) for x in identities],
                self._rules,
                max_length=self._max_length,
                count=options.n_best,
                temperature=options.temperature,
                beginning=self._beginning,
            )
        return beam_search(
            steps,
            len(identities),
            self._rules,
            max_length=self._max_length,
            width=max(options.beam_size, options.n_best),
            n_best=options.n_best,
            length_penalty=self._length_penalty,
            beginning=self._beginning,
        )

    def words(self, sentence: Sentence, subject: Subject | None = None) -> str:
        """As running text, not yet styled."""
        words = subject.spelt(sentence.words, self._vocabulary) if subject else sentence.words
        return self._vocabulary.decode(words, after=self._options.beginning.strip())

    def styled(self, text: str) -> str:
        """With a capital and a full stop, unless the training captions went without."""
        if not self._openings:
            return self._options.styled(text)
        first = next(iter(self._vocabulary.tokens(text)), "")
        capital, stop = self._openings.get(first, self._openings[""])
        return self._options.styled(text, capital, stop and not is_closed(text))
