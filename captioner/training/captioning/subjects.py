"""Teaches a decoder to write around a subject that it is told, by hiding one in each caption."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from captioner.arrays import Floats
from captioner.captioning.glossary import Glossary
from captioner.captioning.recognition import Recognition
from captioner.captioning.subjects import PLACEHOLDERS, Subject, has_determiner, placeholder_for
from captioner.data.concepts import ConceptName
from captioner.data.datasets import Item
from captioner.data.english import ends_noun
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import UNKNOWN

_LEAST_BELIEF = 0.003
_EXTRA_SHARE = 0.6  # an extra set's subjects are the rare ones, which most need telling
_BACKGROUNDS = ("people", "plant", "room", "town place", "landscape", "sky and weather")
_NUMBER_OF = {word: number for number, word in PLACEHOLDERS.items()}


class Lesson(NamedTuple):
    words: list[int]
    subject: Subject | None  # spelt as the caption had it
    cue: Floats


class SubjectLessons:
    def __init__(self, model: ModelFile, share: float) -> None:
        self._vocabulary, self._share, self._glossary = model.vocabulary, share, Glossary.of(model)

    def draw(
        self, items: Sequence[Item], captions: Sequence[str], pooled: Tensor, seeds: Sequence[int]
    ) -> list[Lesson]:
        """One for each picture's caption, from its pooled vector [P, G]."""
        seen = self._glossary.recognizer.look(pooled.detach().float().cpu().numpy())
        chances = (np.random.default_rng([seed, 4]) for seed in seeds)
        return list(map(self._lesson, items, captions, seen, chances))

    def guesses(self, sentences: Sequence[Sequence[str]], references: Sequence[str]) -> list[int]:
        """How many things each of the `sentences` names that no reference does."""
        tree = self._glossary.tree
        known = {x for text in references for m in self._glossary.mentions(text) for x in m.senses}

        def is_guess(mention: ConceptName) -> bool:
            is_known = any(tree.are_related(x, other) for x in mention.senses for other in known)
            return not is_known and tree.family(mention.senses[0]) not in _BACKGROUNDS

        return [
            sum(ends_noun(x, m.end) and is_guess(m) for m in tree.mentions(x)) for x in sentences
        ]

    def _lesson(
        self, item: Item, caption: str, seen: Recognition, chance: np.random.Generator
    ) -> Lesson:
        tree, recognizer = self._glossary.tree, self._glossary.recognizer
        tokens, words = self._vocabulary.tokens(caption), self._vocabulary.encode(caption)
        choices = []
        is_told = chance.random() < (_EXTRA_SHARE if item.is_extra else self._share)
        for mention in tree.mentions(tokens) if is_told or item.is_extra else ():
            if not (is_told or UNKNOWN in words[mention.start : mention.end]):
                continue
            concept = max(mention.senses, key=lambda x: seen.beliefs[x])
            placeholder = placeholder_for(mention, tree.concepts[concept])
            is_counted = has_determiner(tokens[: mention.start])
            fits = mention.is_plural or is_counted == (_NUMBER_OF[placeholder] == "count")
            is_seen = seen.beliefs[concept] >= _LEAST_BELIEF and not tree.is_person(concept)
            if fits and is_seen and ends_noun(tokens, mention.end):
                choices.append((mention, concept, placeholder))
        if not choices:
            return Lesson(words, None, recognizer.cue(None, item.is_extra))
        odds = np.sqrt([float(seen.beliefs[concept]) for _, concept, _ in choices])
        mention, concept, placeholder = choices[chance.choice(len(choices), p=odds / odds.sum())]
        words[mention.start : mention.end] = [self._vocabulary.numbers[placeholder]]
        # Half of the time the cue is the kind that is seen, so that rare cues are learnt too.
        kinds = (x for x in recognizer.candidates(seen) if concept in tree.lineages[x])
        told = next(kinds, concept) if chance.random() < 0.5 else concept
        told = told if tree.concepts[told].number == tree.concepts[concept].number else concept
        spelling = " ".join(tokens[mention.start : mention.end])
        subject = Subject.of(concept, tree.concepts[concept])
        subject.spellings[_NUMBER_OF[placeholder]] = spelling
        return Lesson(words, subject, recognizer.cue(told, item.is_extra))
