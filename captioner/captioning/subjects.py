"""A sentence's subject: any concept, which a decoder writes as a placeholder word.

Shapes are named in search.py; V counts the vocabulary's words.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from captioner.arrays import Floats, Ints, to_numpy
from captioner.captioning.rules import FAULT
from captioner.data.concepts import Concept, ConceptName, Number
from captioner.data.english import ADJECTIVES, DANGLING_WORDS, DETERMINERS, plural
from captioner.data.vocabulary import END, Vocabulary
from captioner.runtime.decoder import Steps

PLACEHOLDERS: dict[Number, str] = {
    "count": "<one subject>",
    "plural": "<several subjects>",
    "mass": "<some subject>",
}
_LINKS = ("and", "at", "for", "from", "in", "is", "of", "on", "to", "with")


@dataclass(frozen=True)
class Subject:
    concept: int
    spellings: dict[Number, str]  # for each placeholder that may stand for it
    is_name: bool = False  # "Rex" and "my dog" take no article

    @staticmethod
    def of(place: int, concept: Concept) -> "Subject":
        spellings: dict[Number, str] = {concept.number: concept.name}
        return Subject(
            place,
            spellings | ({"plural": plural(concept.name)} if concept.number == "count" else {}),
        )

    @property
    def phrase(self) -> str:
        """As it stands alone: "a frog", "rice"."""
        number, name = next(iter(self.spellings.items()))
        return f"a {name}" if number == "count" and not self.is_name else name

    def placeholders(self, vocabulary: Vocabulary) -> list[int]:
        return [vocabulary.numbers[PLACEHOLDERS[number]] for number in self.spellings]

    def spelt(self, words: Sequence[int], vocabulary: Vocabulary) -> list[int | str]:
        """The `words` with its name in place of the placeholder."""
        names = dict(zip(self.placeholders(vocabulary), self.spellings.values(), strict=True))
        spelt: list[int | str] = []
        for word in words:
            if word in names and self.is_name:
                lead = [vocabulary.words[x] for x in words[: len(spelt)]]
                del spelt[determiner_before(lead) if has_determiner(lead) else len(spelt) :]
            spelt.append(names.get(word, word))
        return spelt


def determiner_before(words: Sequence[str]) -> int:
    """Where the noun phrase that `words` end in has its determiner, or another function word."""
    breaks = (x for x in reversed(range(len(words))) if words[x] in _PHRASE_STARTS)
    return next(breaks, 0)


def has_determiner(words: Sequence[str]) -> bool:
    """Whether a singular noun could follow `words`: "a small red", but not "a man playing"."""
    start = determiner_before(words)
    is_short = 0 < len(words) - start <= 4 and not any(x.endswith("ing") for x in words[start:])
    return is_short and words[start] in DETERMINERS


_PHRASE_STARTS = (DANGLING_WORDS | DETERMINERS) - {"and", "very"}


def placeholder_for(mention: ConceptName, concept: Concept) -> str:
    return PLACEHOLDERS["plural" if mention.is_plural else concept.number]


class GuidedSteps:
    """Charges each picture's sentences its `costs` [P, V], and holds them to one placeholder.

    A picture without a subject in `subjects` may use none.
    """

    def __init__(
        self,
        steps: Steps,
        vocabulary: Vocabulary,
        subjects: Sequence[Subject | None],
        costs: Floats,
    ) -> None:
        self._steps, self._costs = steps, costs.copy()
        self._placeholders = [vocabulary.numbers[word] for word in PLACEHOLDERS.values()]
        self._costs[:, self._placeholders] = FAULT
        for row, subject in zip(self._costs, subjects, strict=True):
            row[subject.placeholders(vocabulary) if subject else []] = 0
        self._is_owed = np.array([[subject is not None] for subject in subjects])  # [P, K]
        self._article = vocabulary.numbers.get("a", -1)
        links = filter(None, map(vocabulary.numbers.get, _LINKS))
        self._never_after_article = [*self._placeholders[1:], *links]
        self._is_no_singular = vocabulary.singulars != np.arange(len(vocabulary))  # [V]
        self._is_no_singular[[*filter(None, map(vocabulary.numbers.get, ADJECTIVES))]] = True
        self._before = np.full(self._is_owed.shape, END)  # [P, K], the word before the last

    def step(self, words: Ints) -> Floats:
        log_probs: Floats = to_numpy(self._steps.step(words)) - self._costs[:, None]
        self._is_owed = self._is_owed & (words[..., None] != self._placeholders).all(-1)
        # "At an eyes" is no ending, and "at an orange" has nearly always lost its noun. The fruit
        # comes as a subject.
        trails_off = (self._before == self._article) & self._is_no_singular[words]
        self._before = words
        log_probs[..., END] -= FAULT * (self._is_owed | trails_off)
        log_probs[..., self._placeholders] -= FAULT * ~self._is_owed[..., None]
        log_probs[..., self._never_after_article] -= FAULT * (words == self._article)[..., None]
        return log_probs

    def keep(self, pictures: Ints, parents: Ints) -> None:
        self._steps.keep(pictures, parents)
        self._is_owed = self._is_owed[pictures[:, None], parents]
        self._before = self._before[pictures[:, None], parents]
        if len(pictures) < len(self._costs):
            self._costs = self._costs[pictures]
