"""Computes and caches the features that a run needs, with the work shared among its processes."""

from collections.abc import Sequence

from captioner.data.datasets import Item
from captioner.data.encoders import QUICK_TEXT, CatalogueEntry
from captioner.data.model_file import ModelFile
from captioner.data.pictures import PictureError
from captioner.errors import UsageError
from captioner.evaluation.items import with_pictures
from captioner.features.cache import FeatureCache
from captioner.features.text import TextCache
from captioner.runtime.encoder import EncoderRunner
from captioner.runtime.options import RuntimeOptions
from captioner.training.batches import Inputs
from captioner.training.captioning.stand_ins import StandIns, pairs_for
from captioner.training.corpus import Corpus
from captioner.training.distributed import World
from captioner.training.stages import CaptionStage, Stage

_PAIRS_FOR_ANY_TOWER = 5000


class FeatureExtractor:
    def __init__(self, world: World, runtime: RuntimeOptions) -> None:
        self._world, self._runtime = world, runtime

    def texts(self, tower: CatalogueEntry) -> TextCache:
        return TextCache(tower, self._world.device, self._runtime.encoder_folder)

    def encode(
        self, cache: FeatureCache, items: Sequence[Item], *, mirror: bool = False
    ) -> dict[bytes, PictureError]:
        """Fill the cache; return the pictures that cannot be read."""
        pictures = with_pictures(items)
        cache.fill(self._world.shard(pictures), mirror=mirror)
        self._world.barrier()
        # Finds the others' failures, and their share too on a machine with a cache of its own.
        return cache.fill(pictures, mirror=mirror)

    def inputs(self, model: ModelFile, corpus: Corpus, stage: Stage) -> Inputs:
        """The features for one stage, from the encoder as earlier stages have left it."""
        runtime = self._runtime
        if model.part("encoder"):  # the 8-bit calibration is for the published weights
            runtime = RuntimeOptions(runtime.device, "float32", runtime.encoder_folder)
        encoder = EncoderRunner.of_file(model, self._world.device, runtime)
        cache = FeatureCache(encoder, model.projection)
        is_tuning = stage.encoder_learning_rate > 0
        text = [item for item in corpus.train + corpus.val if item.picture is None]
        if text or not is_tuning:
            self.encode(cache, corpus.train + corpus.val + corpus.test)
        if stage.flip and not is_tuning:
            self.encode(cache, corpus.train, mirror=True)
        uses_text = text and isinstance(stage, CaptionStage) and stage.text_share
        stand_ins = self._stand_ins(text, corpus, model, cache) if uses_text else None
        module = encoder.module() if is_tuning else None
        return Inputs(model, cache, stand_ins, module, self._world.device, flip=stage.flip)

    def _stand_ins(
        self, text: list[Item], corpus: Corpus, model: ModelFile, cache: FeatureCache
    ) -> StandIns:
        entry, pairs = model.header.encoder.entry, pairs_for(text, corpus.train)
        if not (pairs or entry.text):
            raise UsageError(f"{entry.name} reads no text, so captions need some pictures too.")
        # With enough pairs to fit the map on, any tower will do.
        tower = entry if entry.text and len(pairs) < _PAIRS_FOR_ANY_TOWER else QUICK_TEXT
        texts, sentences = self.texts(tower), [c for item in text + pairs for c in item.captions]
        texts.fill(self._world.shard(sentences))
        self._world.barrier()
        texts.fill(sentences)
        return StandIns(text, pairs, texts, cache, is_one_space=tower == entry)
