"""What a read is for, and what it took."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from captioner.data.annotations.entries import FormatError

Role = Literal["references", "results"]
ROLES: tuple[Role, ...] = ("references", "results")


@dataclass
class ReadOptions:
    role: Role = "references"
    caption_key: str | None = None
    image_key: str | None = None
    exclude: str | Iterable[str] = ()
    keys_may_be_absent: bool = False  # where one option speaks of several files
    keys_found: set[str] = field(default_factory=set)
    caption_fields: dict[str, None] = field(default_factory=dict)  # ordered sets
    picture_fields: dict[str, None] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)  # captions, by their flag

    @property
    def has_keys(self) -> bool:
        return bool(self.caption_key or self.image_key)

    @contextmanager
    def inside(self, part: str) -> Iterator[None]:
        """In the block, a key such as `items.text` goes without its first `part`."""
        outer = self.caption_key, self.image_key
        inner = [key and key.removeprefix(f"{part}.") for key in outer]
        self.caption_key, self.image_key = inner
        try:
            yield
        finally:
            self.caption_key, self.image_key = outer
            pairs = zip(outer, inner, strict=True)
            self.keys_found.update([key for key, rest in pairs if key and rest in self.keys_found])

    def keys_in(
        self, has: Callable[[str], object], names: Iterable[str]
    ) -> tuple[str | None, str | None]:
        """The caption key and the image key, each if the file `has` it."""
        for key in filter(None, (self.caption_key, self.image_key)):
            if has(key):
                self.keys_found.add(key)
            elif not self.keys_may_be_absent:
                raise FormatError(f"there is no {key!r} among {', '.join(names)}")
        caption, image = (k if k and has(k) else None for k in (self.caption_key, self.image_key))
        return caption, image
