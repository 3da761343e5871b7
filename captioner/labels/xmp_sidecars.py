"""XMP sidecars, which stand in front of what the photo itself and its other companions say."""

from collections.abc import Sequence

from captioner.data import xmp
from captioner.data.photo_metadata import embedded_packet, takeout_description
from captioner.labels.following import stamp
from captioner.labels.label import Label, Seen, Shown, tidy
from captioner.labels.sidecar_folder import SidecarFolder, stem
from captioner.labels.sidecars import Sidecars
from captioner.outputs.relative_names import split_lead


class XmpSidecars(Sidecars):
    _last_beneath: tuple[tuple[str, ...], Sequence[xmp.Packet]] = (), ()

    def _needs_no_file(self, label: Label) -> bool:
        """The photo itself, which has not changed, says all of it."""
        return label.is_inherited and label.shown == label.counting()

    def _read(self, name: str) -> Seen | None:
        packet = xmp.open_sidecar(self.where(name))
        marks = packet.marks
        text = tidy(packet.texts.description)
        if not text or text == marks.caption:
            beneath = self._description_beneath(name)
            text = text if beneath in ("", marks.replaces) else beneath
        if packet.is_blank:
            keywords = self._seed(name).keywords
            return Seen(text, keywords, is_inherited=True) if text or keywords else None
        return Seen(text, packet.keywords, Shown(marks.caption, marks.keywords))

    def _sidecar(self, folder: SidecarFolder, base: str) -> str:
        if self._kind == "xmp":
            if whole := folder.find(base, ".xmp"):
                return whole
            short = folder.find(stem(base), ".xmp")
            return short if short and not folder.rival(base) else f"{base}.xmp"
        found = folder.find(stem(base), ".xmp")
        return self._refuse_sharing(folder, base, found or f"{stem(base)}.xmp")

    def _content(self, name: str, label: Label, shown: Shown) -> bytes | None:
        packet = xmp.open_sidecar(self.where(name))
        if packet.is_blank:
            if shown == (label.shown or Shown()):
                return None
            packet = self._seed(name)
        old, marks = packet.texts, packet.marks
        own_keywords = {keyword for keyword, _ in label.votes}
        is_machine_text = shown.text != label.own
        new_marks = xmp.Marks(
            shown.text if is_machine_text and not label.own else "",
            tuple(keyword for keyword in shown.keywords if keyword not in own_keywords),
            self._description_beneath(name) if is_machine_text and not label.own else "",
        )
        # Alt text that a person wrote apart from the description is theirs to keep.
        is_same = tidy(old.description) == shown.text
        copies = (marks.caption, old.description, *label.history, *label.machine_texts)
        follows = tidy(old.alt_text) in copies if old.alt_text else not is_same
        texts = xmp.Texts(shown.text, shown.text if follows else old.alt_text)
        if (texts, shown.keywords, new_marks) == (old, packet.keywords, marks):
            return None
        packet.set_texts(texts)
        packet.set_keywords(shown.keywords)
        packet.set_marks(new_marks)
        return packet.encoded()

    def _beneath(self, name: str) -> Sequence[xmp.Packet]:
        """What the sidecar hides from a program that reads it: other sidecars, then the photo."""
        lead, base = split_lead(name)
        folder = self._folders[lead]
        names = [folder.find(base, ".xmp"), folder.find(stem(base), ".xmp"), *folder.twins(base)]
        paths = [lead + other for other in names if other and lead + other != self.where(name)]
        if self._last_beneath[0] != (key := (name, *map(stamp, [name, *paths]))):
            self._last_beneath = key, [*map(xmp.open_sidecar, paths), embedded_packet(name)]
        return self._last_beneath[1]

    def _description_beneath(self, name: str) -> str:
        for packet in self._beneath(name):
            if (text := packet.texts.description) and text != packet.marks.caption:
                return tidy(text)
        lead, base = split_lead(name)
        return tidy(takeout_description(lead, base, self._folders[lead].names))

    def _seed(self, name: str) -> xmp.Packet:
        """darktable forgets a photo's own metadata on reading a sidecar, which must repeat it."""
        seed = xmp.Packet()
        for packet in self._beneath(name):
            seed.fill_from(packet)
        return seed
