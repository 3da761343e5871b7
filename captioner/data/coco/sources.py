"""The files that make up COCO with the Karpathy split: where they are, and how to check them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    host: str
    path: str  # under the host, under a mirror, and under the local folder
    size: int | None
    checksum: str  # "algorithm:hex digits"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


@dataclass(frozen=True)
class Catalog:
    archives: dict[str, Source]  # by the folder of pictures that each holds
    splits: tuple[tuple[Source, ...], ...]  # any one of these groups will do; the best is first


# images.cocodataset.org is this bucket, but fails its certificate check under its own name.
_COCO = "https://s3.amazonaws.com/images.cocodataset.org"
_STANFORD = "https://cs.stanford.edu/people/karpathy/deepimagesent"
_LAVIS = "https://storage.googleapis.com/sfr-vision-language-research/datasets"

CATALOG = Catalog(
    archives={
        "train2014": Source(
            _COCO,
            "zips/train2014.zip",
            13_510_573_713,
            "sha256:ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775",
        ),
        "val2014": Source(
            _COCO,
            "zips/val2014.zip",
            6_645_013_297,
            "sha256:fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0",
        ),
    },
    splits=(
        (
            Source(
                _STANFORD,
                "caption_datasets.zip",
                36_745_453,
                "sha256:4cfd70132527b80933105e5829dc9034eaab9573482e2e680abbab6130244817",
            ),
        ),
        (
            Source(
                _LAVIS, "coco_karpathy_train.json", None, "md5:aa31ac474cf6250ebb81d18348a07ed8"
            ),
            Source(_LAVIS, "coco_karpathy_val.json", None, "md5:b273847456ef5580e33713b1f7de52a0"),
            Source(_LAVIS, "coco_karpathy_test.json", None, "md5:3ff34b0ef2db02d01c37399f6a2a6cd1"),
        ),
    ),
)
