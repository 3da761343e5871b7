"""What a table, a gallery and a set of sidecars have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING

from captioner.errors import CaptionerError
from captioner.labels.label import Label, Seen
from captioner.labels.request import Request, StoredSettings

if TYPE_CHECKING:
    from captioner.labels.journal import Journal

BLANK = Label()
SETTINGS_FACT = "settings "  # with a key after it


class UnreadableText(CaptionerError):
    """A person's text that is there, but can be neither shown elsewhere nor added to."""


class EditedMeanwhile(CaptionerError):
    """The text that was to be changed is no longer the label's."""


class View(ABC):
    """A place that shows labels. It keeps its own copy of each, under a name of its choice.

    The methods that take a name raise CaptionerError or OSError for a fault of that one picture.
    """

    lists_pictures: bool  # whether it speaks of pictures beyond those of this run

    def __init__(self, request: Request) -> None:
        self.request = request
        self.labels: dict[str, Label] = {}
        self.settings: dict[str, StoredSettings] = {}  # by key

    @abstractmethod
    def name(self, picture: str) -> str: ...

    @abstractmethod
    def picture(self, name: str) -> str: ...

    @abstractmethod
    def where(self, name: str) -> str:
        """The file that shows the label, for messages."""

    @abstractmethod
    def is_settled(self, name: str, label: Label) -> bool:
        """Whether it is quickly known that nobody has touched what it shows of the label."""

    @abstractmethod
    def read(self, name: str) -> Seen | None:
        """None if it says nothing."""

    @abstractmethod
    def put(self, name: str, label: Label) -> None:
        """Keep the label. It is on disk after `commit`."""

    @abstractmethod
    def show(self, name: str, label: Label) -> None:
        """Keep the label, and show it: at once, or at `save`."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def journals(self) -> Iterable["Journal"]: ...

    def check(self, name: str) -> None:  # noqa: B027
        """Before the work: raises if a caption could not be shown."""

    def close(self) -> None:  # noqa: B027
        """Ends any work in the background."""

    def is_empty(self, name: str) -> bool:
        """Whether it is quickly known that it says nothing, and has no label."""
        return False

    def is_touched(self, name: str) -> bool:
        """Whether it may have been edited in a way that `changed_pictures` does not tell."""
        return False

    def wants_keywords(self) -> bool:
        """Whether the machine's keywords are shown beside a person's text."""
        return True

    def changed_pictures(self) -> list[str]:
        """The names whose text was edited since the last look, where that is one look for all."""
        return []

    @abstractmethod
    def save(self, *, is_complete: bool) -> bool:
        """False if an edit came in between, so that it must be taken in first."""
