"""Writes captions that agree with what is recognized in the picture.

A decoder can only say what its training captions said. So its words are charged where the picture
speaks against them, and a sentence that misses the subject is written again around that subject.
A picture of a kind that the decoder never learnt gets only what is known: "A drawing of a camel."
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from captioner.arrays import Floats, Ints
from captioner.captioning.confidence import confidence, familiarities
from captioner.captioning.options import CaptionOptions
from captioner.captioning.recognition import FORMS, SURE, Recognizer, Seen
from captioner.captioning.rules import FAULT
from captioner.captioning.search import Sentence
from captioner.captioning.subjects import GuidedSteps, Subject, placeholder_for
from captioner.captioning.writer import Writer
from captioner.data.concepts import Mention
from captioner.data.english import DETERMINERS, fix_articles, plural
from captioner.data.model_file import ModelFile
from captioner.data.tokenizer import tokenize
from captioner.data.vocabulary import UNKNOWN
from captioner.errors import UsageError
from captioner.runtime.decoder import Steps

Begin = Callable[[Ints, Floats | None], Steps]  # for some of a batch's pictures, with their cues

# A form's caption alone, and the words that lead to its subject if it can have one.
_FORM_PHRASES = {
    "drawing": ("a drawing", "a drawing of"),
    "painting": ("a painting", "a painting of"),
    "logo": ("a logo or icon", "an icon of"),
    "screenshot": ("a screenshot", None),
    "document": ("a document", None),
    "chart": ("a chart or diagram", None),
    "map": ("a map", None),
    "blank": ("a blank picture", None),
}
_SURE_IN = {"drawing": 0.2, "painting": 0.2, "logo": 0.6}  # the belief that such a subject needs

# Chosen on validation sets.
_WORTH_NAMING = 0.15  # the least belief in a subject for which a sentence is written again
_SUPPORTED = 0.1  # a sentence stands if it names a thing with this share of the subject's belief
_RIVAL_SHARE, _RIVAL_COST = 0.02, 1.0
_FAINT, _FAINT_COST = 1e-5, 0.3
_BLANK = 0.1  # of detail
_KEYWORD_BELIEF, _NEAR_SYNONYMS = 0.02, 0.9


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float  # from 0 to 1
    alternatives: tuple["Caption", ...] = ()  # the rest of the n best
    kind: str | None = None  # of picture, such as "photo"; None from a model without concepts
    keywords: tuple[str, ...] = ()  # best first


class Description(NamedTuple):
    caption: Caption
    subject: int | None = None  # the concept that the decoder was given


class Lead(NamedTuple):
    """How to lead a decoder through a text."""

    words: list[int]
    places: list[int]  # in `words`, of each of the text's tokens
    cue: Floats  # [cue channels]


class Lexicon:
    """What a model's words name. It takes a moment to make, so each model keeps its own."""

    _made: ClassVar["WeakKeyDictionary[ModelFile, Lexicon]"] = WeakKeyDictionary()

    @classmethod
    def of(cls, model: ModelFile) -> "Lexicon":
        if model not in cls._made:
            cls._made[model] = cls(model)
        return cls._made[model]

    def __init__(self, model: ModelFile) -> None:
        self.recognizer = Recognizer(model)
        self.tree, numbers = self.recognizer.tree, model.vocabulary.numbers
        names = self.tree.names
        nouns = {
            x: [*names[x][0]]
            for x in numbers
            if x in names and not self.tree.is_person(names[x][0][0])
        }
        self._size, self._words = len(model.vocabulary), np.array([numbers[x] for x in nouns], int)
        self._meanings = np.array([senses[0] for senses in nouns.values()], int)
        self._families = np.array([self.tree.lineages[x][-1] for x in self._meanings], int)
        for name, (senses, _) in names.items():  # a teddy bear supports the word "bear"
            for word in name.split(" ") if " " in name else ():
                nouns.get(word, []).extend(senses)
        self._senses = np.array([x for senses in nouns.values() for x in senses], int)
        self._starts = np.cumsum([0, *map(len, nouns.values())])[:-1]

    def costs(self, seen: Sequence[Seen]) -> Floats:
        """[P, V]. A word costs where the picture shows something else of its family."""
        beliefs = np.stack([x.beliefs for x in seen])
        support = np.maximum.reduceat(beliefs[:, self._senses], self._starts, 1)  # [P, nouns]
        family = beliefs[:, self._families]
        costs = np.zeros((len(seen), self._size), np.float32)
        costs[:, self._words] = (
            _RIVAL_COST * family * np.log(_RIVAL_SHARE * family / support).clip(0)
        )
        costs[:, self._words] += _FAINT_COST * np.log(_FAINT / support).clip(0)
        return costs

    def synonyms(self, concept: int) -> Ints:
        """The words for a concept, its kinds and what it is a kind of."""
        related = [self.tree.are_related(concept, x) for x in self._meanings.tolist()]
        return self._words.compress(related)

    def mentions(self, text: str) -> list[Mention]:
        return self.tree.mentions(tokenize(text))


class Describer:
    def __init__(self, model: ModelFile, options: CaptionOptions) -> None:
        self._model, self._options, self._writer = model, options, Writer(model, options)
        self._lexicon = Lexicon.of(model) if model.header.concepts else None
        if not self._lexicon and (options.keywords or options.mention):
            raise UsageError(
                "--keywords and --mention need a model with concepts: a shipped one, or one that "
                "was trained from it."
            )

    def describe(
        self,
        begin: Begin,
        pooled: Floats,
        identities: Sequence[bytes | memoryview],
        detail: Sequence[float] | None = None,
    ) -> list[Description]:
        """`identities` seed the pictures' draws. A picture's `detail` is 0 if it is blank."""
        rows, detail = np.arange(len(pooled)), detail or [1.0] * len(pooled)
        if not self._lexicon:
            written = self._writer.write(begin(rows, None), identities)
            known = familiarities(pooled, self._prototypes) * detail
            return [
                Description(
                    _joined([Caption(self._writer.text(x), confidence(x, odds)) for x in some])
                )
                for some, odds in zip(written, known.tolist(), strict=True)
            ]
        recognizer, options = self._lexicon.recognizer, self._options
        seen = [
            x if amount > _BLANK else x._replace(form="blank", form_belief=1.0)
            for x, amount in zip(recognizer.look(pooled), detail, strict=True)
        ]
        candidates = [[c for c in recognizer.candidates(x) if not self._is_banned(c)] for x in seen]
        subjects = [self._subject(*x) for x in zip(seen, candidates, strict=True)]
        found: dict[int, Description] = {}

        def write(rows: list[int], given: Sequence[Subject | None]) -> None:
            if rows:
                written = self._write(begin, rows, [seen[x] for x in rows], given, identities)
                found.update((row, x) for row, x in zip(rows, written, strict=True) if x)

        described = self._model.header.described_kinds
        photos = [x for x in rows.tolist() if FORMS[seen[x].form] in described or options.beginning]
        if not options.mention:
            write(photos, [None] * len(photos))
        missed = [x for x in photos if self._misses(found.get(x), seen[x], subjects[x])]
        found = {row: x for row, x in found.items() if row not in missed}
        write(missed, [subjects[x] for x in missed])
        results = []
        for row, own in enumerate(seen):
            caption, subject = found.get(row) or self._what_is_known(
                own, subjects[row], candidates[row]
            )
            keywords = (
                self._keywords(own, candidates[row], caption.text) if options.keywords else ()
            )
            caption = replace(caption, kind=FORMS[own.form], keywords=keywords)
            results.append(Description(caption, subject))
        return results

    def lead(self, text: str, subject: int | None = None) -> Lead:
        """With a placeholder for the `subject`, or else for a concept that it has no words for."""
        vocabulary = self._model.vocabulary
        words = vocabulary.encode(text)
        if not self._lexicon:
            return Lead(words, list(range(len(words))), np.zeros(0, np.float32))
        for mention in self._lexicon.mentions(text):
            start, end = mention.start, mention.end
            if subject in mention.senses or (subject is None and UNKNOWN in words[start:end]):
                concept = mention.senses[0] if subject is None else subject
                word = placeholder_for(mention, self._lexicon.tree.concepts[concept])
                places = [min(x, start) + max(0, x + 1 - end) for x in range(len(words))]
                words[start:end] = [vocabulary.numbers[word]]
                return Lead(words, places, self._lexicon.recognizer.cue(concept))
        return Lead(words, list(range(len(words))), self._lexicon.recognizer.cue(None))

    @cached_property
    def _prototypes(self) -> Floats | None:
        return self._model.part("familiar").get("prototypes")

    def _is_banned(self, concept: int) -> bool:
        assert self._lexicon
        name = self._lexicon.tree.concepts[concept].name.lower()
        spellings = f" {name} {plural(name)} "
        return any(f" {x.lower()} " in spellings for x in self._options.banned)

    def _subject(self, seen: Seen, candidates: list[int]) -> Subject | None:
        assert self._lexicon
        best, concepts = (
            self._lexicon.recognizer.subject(seen, candidates),
            self._lexicon.tree.concepts,
        )
        if not (name := self._options.mention.strip()):
            return (
                None if best is None or self._is_banned(best) else Subject.of(best, concepts[best])
            )
        is_name = name[0].isupper() or name.split()[0] in DETERMINERS
        if named := self._lexicon.mentions(name):
            concept = max(named[-1].senses, key=lambda x: seen.beliefs[x])
            number = "plural" if named[-1].is_plural else concepts[concept].number
            return Subject(concept, {number: name}, is_name)
        return Subject(candidates[0] if candidates else 0, {"count": name}, is_name)

    def _support(self, text: str, seen: Seen) -> float:
        """The belief in the likeliest thing that a text names."""
        assert self._lexicon
        named = [x for mention in self._lexicon.mentions(text) for x in mention.senses]
        tree = self._lexicon.tree
        return float(
            seen.beliefs[[tree.lineages[x][-1] if tree.is_person(x) else x for x in named]].max(
                initial=0
            )
        )

    def _misses(self, plain: Description | None, seen: Seen, subject: Subject | None) -> bool:
        if subject is None or plain is None:
            return subject is not None
        belief = seen.beliefs[subject.concept]
        return bool(
            belief >= _WORTH_NAMING
            and self._support(plain.caption.text, seen) < _SUPPORTED * belief
        )

    def _write(
        self,
        begin: Begin,
        rows: list[int],
        seen: Sequence[Seen],
        subjects: Sequence[Subject | None],
        identities: Sequence[bytes | memoryview],
    ) -> list[Description | None]:
        """None where no sound sentence was found."""
        assert self._lexicon
        vocabulary, costs = self._model.vocabulary, self._lexicon.costs(seen)
        for row, subject in zip(costs, subjects, strict=True):
            row[self._lexicon.synonyms(subject.concept) if subject else []] = FAULT
        cues = np.stack([self._lexicon.recognizer.cue(x.concept if x else None) for x in subjects])
        steps = GuidedSteps(begin(np.array(rows), cues), vocabulary, subjects, costs)
        written = self._writer.write(steps, [identities[row] for row in rows])

        def described(
            some: list[Sentence], own: Seen, subject: Subject | None
        ) -> Description | None:
            captions = []
            for sentence in (x for x in some if x.log_prob > -FAULT or not subject):
                text = self._writer.text(sentence, subject)
                support = own.beliefs[subject.concept] if subject else self._support(text, own)
                captions.append(Caption(text, math.sqrt(confidence(sentence, min(1, support)))))
            return (
                Description(_joined(captions), subject.concept if subject else None)
                if captions
                else None
            )

        return list(map(described, written, seen, subjects))

    def _what_is_known(
        self, seen: Seen, subject: Subject | None, candidates: list[int]
    ) -> Description:
        assert self._lexicon
        alone, lead = _FORM_PHRASES.get(seen.form, ("a photo", "a photo of"))
        tree, is_given = self._lexicon.tree, bool(self._options.mention)
        if not is_given and candidates and tree.is_person(candidates[0]):
            person = tree.lineages[candidates[0]][-2]  # art says too little about age or sex
            subject = None if self._is_banned(person) else Subject.of(person, tree.concepts[person])
        belief = min(1.0, float(seen.beliefs[subject.concept])) if subject else 0.0
        if subject and (is_given or (lead and belief >= _SURE_IN.get(seen.form, 0))):
            text = f"{lead or f'{alone} of'} {subject.phrase}"
            odds = seen.form_belief * belief
        else:
            text, odds = alone, 0.0  # it names no subject, so a person should add one
        return Description(Caption(self._options.styled(fix_articles(text)), odds))

    def _keywords(self, seen: Seen, candidates: list[int], text: str) -> tuple[str, ...]:
        """The likeliest concepts, then the caption's other things; no two of them near-synonyms."""
        assert self._lexicon
        recognizer, tree = self._lexicon.recognizer, self._lexicon.tree
        if FORMS[seen.form] not in self._model.header.described_kinds and seen.form not in _SURE_IN:
            return () if seen.form == "blank" else (seen.form,)
        named = [max(x.senses, key=lambda c: seen.beliefs[c]) for x in self._lexicon.mentions(text)]
        least = SURE if seen.form == "logo" else _KEYWORD_BELIEF
        likely = [x for x in candidates if seen.beliefs[x] >= least]
        kept: list[int] = []
        for concept in (
            *likely,
            *(x for x in named if seen.form == "photo" and seen.beliefs[x] >= _FAINT),
        ):
            is_new = not any(
                tree.are_related(concept, x) or recognizer.similarity(concept, x) > _NEAR_SYNONYMS
                for x in kept
            )
            if is_new and tree.concepts[concept].use == "said" and not self._is_banned(concept):
                kept.append(concept)
        return tuple(tree.concepts[x].name for x in kept[: self._options.keywords])


def _joined(captions: Sequence[Caption]) -> Caption:
    return replace(captions[0], alternatives=tuple(captions[1:]))
