"""Writes captions that agree with what is recognized in the picture.

A decoder can only say what its training captions said. So its words are charged where the picture
speaks against them, and a sentence that misses the subject is written again around that subject.
A picture that is no photo gets only what is known: "A drawing of a camel."
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from captioner.arrays import Floats
from captioner.captioning.confidence import confidence
from captioner.captioning.describer import Batch, Describer, Description, Lead
from captioner.captioning.field import FieldDescriber
from captioner.captioning.glossary import FAINT, Glossary
from captioner.captioning.options import CaptionOptions
from captioner.captioning.recognition import FORMS, SURE, Recognition
from captioner.captioning.rules import FAULT
from captioner.captioning.search import Sentence
from captioner.captioning.subjects import GuidedSteps, Subject, placeholder_for
from captioner.data.english import DETERMINERS, fix_articles, plural
from captioner.data.model_file import ModelFile
from captioner.data.vocabulary import UNKNOWN
from captioner.errors import UsageError

# For each form: its caption alone, what leads to a subject, and the belief that one needs.
_PHRASES = {
    "photo": ("a photo", "a photo of", 0.0),
    "drawing": ("a drawing", "a drawing of", 0.2),
    "painting": ("a painting", "a painting of", 0.2),
    "logo": ("a logo or icon", "an icon of", 0.7),
    "screenshot": ("a screenshot", "a screenshot of", math.inf),
    "document": ("a document", "a document about", math.inf),
    "chart": ("a chart or diagram", "a chart or diagram of", math.inf),
    "map": ("a map", "a map of", math.inf),
    "blank": ("a blank picture", "a blank picture of", math.inf),
}
_GENERAL = 0.3  # "food" is easily believed, and says little
_RARE_BELIEF = 0.2
_BLANK = 0.1  # of detail
_KEYWORD_BELIEF, _NEAR_SYNONYMS = 0.01, 0.9


def describer_for(model: ModelFile, options: CaptionOptions) -> Describer:
    if model.has_field:
        within, outside = (describer_for(x, options) for x in (model.within, model.outside))
        return FieldDescriber(model, within, outside)
    if model.header.concepts:
        kind = _OwnWordsDescriber if model.header.reach == "all" else ConceptDescriber
        return kind(model, options)
    if options.keywords or options.mention:
        raise UsageError(
            "--keywords and --mention need a model with concepts: a shipped one, or one that was "
            "trained from it."
        )
    return Describer(model, options)


@dataclass
class _Draft:
    """One picture on the way to its caption."""

    row: int
    seen: Recognition
    candidates: list[int]
    subject: Subject | None = None  # that the decoder is given
    ranked: list[tuple[str, float]] = field(default_factory=list)  # sentences, with confidences

    @property
    def concept(self) -> int | None:
        return self.subject.concept if self.subject else None


class ConceptDescriber(Describer):
    def __init__(self, model: ModelFile, options: CaptionOptions) -> None:
        super().__init__(model, options)
        self._glossary = Glossary.of(model)
        self._recognizer, self._tree = self._glossary.recognizer, self._glossary.tree

    def describe(self, batch: Batch) -> list[Description]:
        drafts = []
        for row, seen in enumerate(self._recognizer.look(batch.pooled)):
            if batch.detail and batch.detail[row] <= _BLANK:
                seen = seen._replace(form="blank")
            drafts.append(self._draft(row, seen))
        photos = [x for x in drafts if x.seen.form == "photo" or self._options.beginning]
        subjects = list(map(self._subject, photos))
        for draft, subject in zip(photos, subjects, strict=True):
            if subject and (self._options.mention or self._is_beyond_words(draft.seen, subject)):
                draft.subject = subject
        self._write(batch, photos)
        missed = []
        for draft, subject in zip(photos, subjects, strict=True):
            if not subject or draft.subject:
                continue
            plain = draft.ranked[0][0] if draft.ranked else ""
            if not plain or self._glossary.misses(plain, draft.seen, subject.concept):
                draft.subject = subject
                missed.append(draft)
        self._write(batch, missed)
        return list(map(self._finished, drafts))

    def lead(self, text: str, subject: int | None = None, is_extra: bool = False) -> Lead:
        """With a placeholder for the `subject`, or else for a concept that it has no words for."""
        words, places, _ = super().lead(text)
        for mention in self._glossary.mentions(text):
            start, end = mention.start, mention.end
            if subject in mention.senses or (subject is None and UNKNOWN in words[start:end]):
                concept = mention.senses[0] if subject is None else subject
                word = placeholder_for(mention, self._tree.concepts[concept])
                words[start:end] = [self._model.vocabulary.numbers[word]]
                places = [min(x, start) + max(0, x + 1 - end) for x in places]
                return Lead(words, places, self._recognizer.cue(concept, is_extra))
        return Lead(words, places, self._recognizer.cue(None, is_extra))

    def corrected(
        self, phrases: Sequence[tuple[str, float]], pooled: Floats
    ) -> list[tuple[str, float]]:
        """Each phrase with its confidence, or the subject of `pooled` [P, G] that it misses."""
        results = list(phrases)
        for row, seen in enumerate(self._recognizer.look(pooled)):
            subject = self._subject(self._draft(row, seen))
            belief = min(1.0, float(seen.beliefs[subject.concept])) if subject else 0.0
            if (
                subject
                and belief >= SURE
                and self._glossary.misses(phrases[row][0], seen, subject.concept)
            ):
                results[row] = fix_articles(subject.phrase), belief
        return results

    def _draft(self, row: int, seen: Recognition) -> _Draft:
        candidates = self._recognizer.candidates(seen)
        return _Draft(row, seen, [x for x in candidates if not self._is_banned(x)])

    def _is_beyond_words(self, seen: Recognition, subject: Subject) -> bool:
        """A rare subject is given at once: the decoder would seldom find its name."""
        is_believed = bool(seen.beliefs[subject.concept] >= _RARE_BELIEF)
        return seen.is_rare and is_believed and not self._options.beginning

    def _is_banned(self, concept: int) -> bool:
        name = self._tree.concepts[concept].name.lower()
        return any(f" {x.lower()} " in f" {name} | {plural(name)} " for x in self._options.banned)

    def _subject(self, draft: _Draft) -> Subject | None:
        """The user's, or else the one that is recognized."""
        concepts = self._tree.concepts
        if not (name := self._options.mention.strip()):
            best = self._recognizer.subject(draft.seen, draft.candidates)
            return (
                None if best is None or self._is_banned(best) else Subject.of(best, concepts[best])
            )
        is_name = name[0].isupper() or name.split()[0] in DETERMINERS
        if not (mentions := self._glossary.mentions(name)):
            return Subject(next(iter(draft.candidates), 0), {"count": name}, is_name)
        concept = self._glossary.named(name, draft.seen)[-1]
        number = "plural" if mentions[-1].is_plural else concepts[concept].number
        return Subject(concept, {number: name}, is_name)

    def _write(self, batch: Batch, drafts: Sequence[_Draft]) -> None:
        if not drafts:
            return
        subjects, costs = (
            [x.subject for x in drafts],
            self._glossary.costs([x.seen for x in drafts]),
        )
        for row, subject in zip(costs, subjects, strict=True):
            row[self._glossary.synonyms(subject.concept) if subject else []] = FAULT
        cues = np.stack([self._recognizer.cue(x.concept, x.seen.is_rare) for x in drafts])
        steps = batch.begin(np.array([x.row for x in drafts]), cues)
        guided = GuidedSteps(steps, self._model.vocabulary, subjects, costs)
        written = self._writer.write(guided, [batch.identities[x.row] for x in drafts])
        for draft, sentences in zip(drafts, written, strict=True):
            draft.ranked = []
            for sentence in (x for x in sentences if x.log_prob > -FAULT or not draft.subject):
                text = self._trusted_text(sentence, draft)
                support = self._glossary.support(text, draft.seen, general=_GENERAL)
                if self._options.mention and draft.subject:  # it may be no concept's name
                    support = min(1.0, float(draft.seen.beliefs[draft.subject.concept]))
                draft.ranked.append((text, (support * confidence(sentence, 1) ** 0.5) ** 0.5))

    def _trusted_text(self, sentence: Sentence, draft: _Draft) -> str:
        """Without a doubtful end, unless it would then repeat a better sentence."""
        words = [self._model.vocabulary.words[x] for x in sentence.words]
        kept = sentence.words[: self._glossary.trusted(words, draft.seen)]
        text = self._writer.words(replace(sentence, words=kept), draft.subject)
        is_repeat = any(text == better for better, _ in draft.ranked)
        return self._writer.words(sentence, draft.subject) if is_repeat else text

    def _finished(self, draft: _Draft) -> Description:
        ranked = draft.ranked or [self._what_is_known(draft)]
        keywords = self._keywords(draft, ranked[0][0]) if self._options.keywords else ()
        caption = replace(self._caption(ranked), kind=FORMS[draft.seen.form], keywords=keywords)
        return Description(caption, draft.concept, draft.seen.is_rare)

    def _what_is_known(self, draft: _Draft) -> tuple[str, float]:
        seen, subject, tree = draft.seen, self._subject(draft), self._tree
        alone, lead, least = _PHRASES[seen.form]
        if not self._options.mention and any(map(tree.is_person, draft.candidates[:1])):
            person = tree.lineages[draft.candidates[0]][-2]  # art says too little of age or sex
            subject = None if self._is_banned(person) else Subject.of(person, tree.concepts[person])
        belief = min(1.0, float(seen.beliefs[subject.concept])) if subject else 0.0
        if not subject or (belief < least and not self._options.mention):
            return alone, 0.0  # it names no subject, so it is for a person to finish
        return fix_articles(f"{lead} {subject.phrase}"), seen.form_belief * belief

    def _keywords(self, draft: _Draft, text: str) -> tuple[str, ...]:
        """The likeliest concepts, then the caption's other things; no two of them near-synonyms."""
        seen, tree, least = draft.seen, self._tree, _PHRASES[draft.seen.form][2]
        least = least if least > 0.5 else _KEYWORD_BELIEF
        named = self._glossary.named(text, seen) if draft.ranked else []
        kept: list[int] = []
        for concept in (
            *(x for x in draft.candidates if seen.beliefs[x] >= least),
            *(x for x in named if seen.beliefs[x] >= FAINT and not self._is_banned(x)),
        ):
            is_repeat = any(
                tree.are_related(concept, x)
                or self._recognizer.similarity(concept, x) > _NEAR_SYNONYMS
                for x in kept
            )
            if tree.concepts[concept].use == "said" and not is_repeat:
                kept.append(concept)
        names = [tree.concepts[x].name for x in kept] + [seen.form] * (seen.form != "photo")
        return tuple(names[: self._options.keywords])


class _OwnWordsDescriber(ConceptDescriber):
    """For a user's own field, where the decoder knows best. Concepts give kinds and keywords."""

    def describe(self, batch: Batch) -> list[Description]:
        count, vocabulary = len(batch.pooled), self._model.vocabulary
        free = np.zeros((count, len(vocabulary)), np.float32)
        steps = GuidedSteps(batch.begin(np.arange(count), None), vocabulary, [None] * count, free)
        written, known = self._writer.write(steps, batch.identities), self._familiarities(batch)
        drafts = list(map(self._draft, range(count), self._recognizer.look(batch.pooled)))
        for draft, sentences, odds in zip(drafts, written, known, strict=True):
            draft.ranked = [(self._text(x, draft), confidence(x, odds) ** 0.5) for x in sentences]
        return list(map(self._finished, drafts))

    def _text(self, sentence: Sentence, draft: _Draft) -> str:
        """A name to mention takes the place of the likeliest thing named, or else comes first."""
        text, name = self._writer.words(sentence), self._options.mention.strip()
        vocabulary, words = self._model.vocabulary, list(sentence.words)
        if not name or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text, re.IGNORECASE):
            return text
        mentions = self._tree.mentions([vocabulary.words[x] for x in words])
        if not (mentions and (subject := self._subject(draft))):
            return f"{name}, {text}"
        best = max(mentions, key=lambda x: draft.seen.beliefs[list(x.senses)].max())
        words[best.start : best.end] = subject.placeholders(vocabulary)[:1]
        return self._writer.words(replace(sentence, words=tuple(words)), subject)
