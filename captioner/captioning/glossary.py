"""What a model's words name, and so how well a picture supports them.

Shapes: P pictures, V words of the vocabulary.
"""

import math
from collections.abc import Sequence
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.captioning.recognition import Recognition, Recognizer
from captioner.captioning.subjects import PLACEHOLDERS
from captioner.data.concepts import ConceptName
from captioner.data.english import ADJECTIVES, ends_noun
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import END

# A word costs so much for each factor of e by which it falls short of these: its belief, as
_RIVAL_SHARE, _RIVAL_COST = 0.02, 1.0  # a share of its family's
FAINT, _FAINT_COST = 1e-5, 0.3  # and by itself;
_ABSENT, _ABSENT_COST = 0.35, 1.3  # and the chance that someone would mention it
# Of a rare subject, each further word is a guess, and a colour, size or number most of all.
_WORD_COST, _ADJECTIVE_COST = 0.25, 0.8
# A text is given up for a subject of this belief, if all that it names has less than this share of
# it. A picture with an animal is about the animal, but one with a sofa may be about much else.
_MISSED, _MISSED_ANIMAL = (0.33, 0.1), (0.2, 0.5)
# From this rarity on, a sentence loses its last thing if that is less likely to be mentioned than
# this or, where that is not known, less believed than this.
_UNUSUAL, _DOUBTED_PRESENCE, _DOUBTED_BELIEF = 0.9, 0.37, 0.03
_SETTINGS = ("room", "town place", "event")  # which a true text often leaves out


class Glossary:
    _made: ClassVar["WeakKeyDictionary[ModelFile, Glossary]"] = WeakKeyDictionary()

    @classmethod
    def of(cls, model: ModelFile) -> "Glossary":
        """It takes a moment to make, so each model keeps its own."""
        if model not in cls._made:
            cls._made[model] = cls(model)
        return cls._made[model]

    def __init__(self, model: ModelFile) -> None:
        self.recognizer = Recognizer(model)
        self.tree = tree = self.recognizer.tree
        numbers, self._tokens = model.vocabulary.numbers, model.vocabulary.tokens
        nouns = {word: list(tree.names[word][0]) for word in numbers if word in tree.names}
        self._size, self._words = len(model.vocabulary), np.array([numbers[x] for x in nouns], int)
        meanings = [senses[0] for senses in nouns.values()]
        self._meanings = np.array(meanings, int)
        self._families = np.array([tree.lineages[x][-1] for x in meanings], int)
        # People are seldom what a picture is believed to be of, and any of them supports any other.
        self._is_person = np.array(list(map(tree.is_person, meanings)))
        self._present = np.where(self._is_person, self._families, self._meanings)
        for name, (senses, _) in tree.names.items():  # a teddy bear supports the word "bear"
            for word in name.split(" ") if " " in name else ():
                nouns.get(word, []).extend(senses)
        self._senses = np.array([x for senses in nouns.values() for x in senses], int)
        self._adjectives = np.array([numbers[x] for x in ADJECTIVES if x in numbers], int)
        self._starts = np.cumsum([0, *map(len, nouns.values())])[:-1]

    def costs(self, seen: Sequence[Recognition]) -> Floats:
        """[P, V], to be taken from the words' log-probabilities."""
        beliefs = np.stack([x.beliefs for x in seen])
        support = np.maximum.reduceat(beliefs[:, self._senses], self._starts, 1)  # [P, nouns]
        family = beliefs[:, self._families]
        rivalry = family * np.log(_RIVAL_SHARE * family / support).clip(0)
        faintness = np.log(FAINT / support).clip(0)
        absence = (math.log(_ABSENT) - np.stack([x.presence[self._present] for x in seen])).clip(0)
        costs = np.zeros((len(seen), self._size), np.float32)
        costs[:, self._words] = _ABSENT_COST * absence + ~self._is_person * (
            _RIVAL_COST * rivalry + _FAINT_COST * faintness
        )
        is_rare = np.array([x.is_rare for x in seen])
        costs[is_rare, END + 1 :] += _WORD_COST
        costs[np.ix_(is_rare, self._adjectives)] += _ADJECTIVE_COST
        return costs

    def synonyms(self, concept: int) -> Ints:
        """The words for a concept, for its kinds, and for what it is a kind of."""
        above = np.isin(self._meanings, self.tree.lineages[concept])
        return self._words[above | self.recognizer.are_kinds(self._meanings, concept)]

    def mentions(self, text: str) -> list[ConceptName]:
        return self.tree.mentions(self._tokens(text))

    def named(self, text: str, seen: Recognition) -> list[int]:
        """The concepts in a text, each in the sense that the picture favours."""
        return [max(x.senses, key=lambda sense: seen.beliefs[sense]) for x in self.mentions(text)]

    def support(self, text: str, seen: Recognition, *, general: float = 1) -> float:
        """The belief in the likeliest thing that a text names. A tree's top counts by `general`."""
        tree = self.tree
        things = (tree.lineages[x][-1] if tree.is_person(x) else x for x in self.named(text, seen))
        beliefs = (
            seen.beliefs[x] * (1 if tree.concepts[x].parent >= 0 else general) for x in things
        )
        return min(1.0, float(max(beliefs, default=0)))

    def trusted(self, words: Sequence[str], seen: Recognition) -> int:
        """How many of a sentence's `words` to keep, since its last phrases are often guesses.

        A cost cannot prevent them: after "next to a", the decoder only guesses something else.
        """
        tree, length = self.tree, len(words)
        if seen.rarity <= _UNUSUAL:
            return length
        things = [(x.end, self._is_doubted(x, seen)) for x in tree.mentions(words)]
        things += [(n + 1, False) for n, x in enumerate(words) if x in PLACEHOLDERS.values()]
        things.sort()
        while len(things) > 1 and things.pop()[1]:
            end = things[-1][0]
            if words[end - 1] in ADJECTIVES or not ends_noun(words, end):  # "an orange and red bag"
                break
            length = end
        return length

    def _is_doubted(self, mention: ConceptName, seen: Recognition) -> bool:
        concept = mention.senses[0]
        concept = self.tree.lineages[concept][-1] if self.tree.is_person(concept) else concept
        if seen.presence[concept]:
            return math.exp(seen.presence[concept]) < _DOUBTED_PRESENCE
        return bool(seen.beliefs[list(mention.senses)].max() < _DOUBTED_BELIEF)

    def misses(self, text: str, seen: Recognition, subject: int) -> bool:
        family, belief = self.tree.family(subject), float(seen.beliefs[subject])
        least, share = _MISSED_ANIMAL if family == "animal" else _MISSED
        share /= 10 if family in _SETTINGS else 1
        # "An animal" is true of a camel, but it is no reason to leave the camel unnamed.
        general = self.tree.concepts[subject].parent < 0
        return belief >= least and self.support(text, seen, general=general) < share * belief
