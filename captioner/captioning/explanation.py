"""Where a model looks for each word of a sentence, and how much."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from captioner.arrays import Floats
from captioner.captioning.concept_describer import describer_for
from captioner.captioning.confidence import details
from captioner.captioning.describer import Batch
from captioner.captioning.ensemble import Ensemble
from captioner.captioning.field import model_for
from captioner.captioning.options import CaptionOptions
from captioner.captioning.teacher_forcing import gaze, require_attention, retrace
from captioner.data.model_file import ModelFile, ModelSource
from captioner.data.pictures import PictureSource, load_picture, load_pixels
from captioner.data.tokenizer import cased_tokens
from captioner.data.vocabulary import UNKNOWN, Vocabulary
from captioner.errors import UsageError
from captioner.files import AnyPath
from captioner.runtime.decoder import DecoderRunner
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import Device, Precision, RuntimeOptions

MAX_WORDS = 100
_SHOWN_SIDE = 480


@dataclass(frozen=True, eq=False)
class ExplainedWord:
    word: str
    is_known: bool  # if not, the rest is about the model's stand-in for all unknown words
    probability: float  # given the picture and the words before
    grounding: float | None  # 1 - beta; None for a model without a sentinel
    attention: Floats  # [rows, columns] over the whole upright picture; sums to 1


@dataclass(frozen=True, eq=False)
class Explanation:
    text: str
    words: tuple[ExplainedWord, ...]
    image: Image.Image  # upright, and reduced

    def as_json(self) -> dict[str, Any]:
        words = [vars(word) | {"attention": word.attention.tolist()} for word in self.words]
        return {"caption": self.text, "words": words}


def explain(
    picture: PictureSource,
    text: str | None = None,
    *,
    model: ModelSource = "default",
    beam_size: int = 3,
    device: Device = "auto",
    precision: Precision = "auto",
    encoder_folder: AnyPath | None = None,
) -> Explanation:
    """Explain `text`, or else the caption that the model writes for the picture."""
    if text is not None and not 1 <= (count := len(cased_tokens(text))) <= MAX_WORDS:
        raise UsageError(f"The text must have from 1 to {MAX_WORDS} words, not {count}.")
    model = ModelFile.load(model)
    options = CaptionOptions(beam_size=beam_size)
    if hasattr(picture, "read"):  # it is loaded twice
        picture = picture.read()
    pixels = load_pixels(picture, model.header.encoder.size)
    runtime = RuntimeOptions(device, precision, encoder_folder)
    chosen = runtime.choose_device(1)
    decoder = DecoderRunner.of_file(model, chosen)
    require_attention(model, decoder)
    encoder = EncoderRunner.of_file(model, chosen, runtime)
    features = encoder.project(encoder.raw([pixels]), model.projection)
    writing = model_for(model, features.pooled)
    while decoder.parent and model.parent and model.within is not writing:
        model, decoder = model.parent, decoder.parent
    subject, is_extra, describer = None, False, describer_for(writing, options)
    if text is None:
        begin = partial(Ensemble([model], [decoder]).begin, [features])
        [(caption, subject, is_extra)] = describer.describe(
            Batch(begin, features.pooled, [b""], details([pixels]))
        )
        text = caption.text

    lead = describer.lead(text, subject, is_extra)
    [trace] = retrace(decoder, features, [lead])
    maps, grounding = gaze(trace)
    words = tuple(
        ExplainedWord(
            word=Vocabulary().decode([], after=token.strip()),  # "(" for the tokenizer's "-LRB-"
            is_known=lead.words[lead.places[place]] != UNKNOWN,
            probability=float(np.exp(trace.log_probs[place])),
            grounding=None if grounding is None else float(grounding[place]),
            attention=maps[place],
        )
        for place, token in enumerate(model.vocabulary.cased_tokens(text))
    )
    image = load_picture(picture, at_least=_SHOWN_SIDE).image
    image.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    return Explanation(text, words, image)
