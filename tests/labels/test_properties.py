"""Whatever is done in whatever order, no text of a person's is lost and no caption is outdated."""

import os
import shutil
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from PIL import Image

from captioner.captioning.pipeline import Caption
from captioner.jobs import caption as caption_job
from captioner.labels.journal import Journal
from tests.labels.people import TABLES, rows, save, shown, sidecar, write
from tests.outputs.fake_captioner import FakeCaptioner

numbers = st.integers(0, 11)


def caption_of(picture):
    with Image.open(picture) as image:
        return f"Machine {image.getpixel((0, 0))}."


class NumberCaptioner(FakeCaptioner):
    def caption_all(self, pictures, options):
        return (Caption(caption_of(picture), 0.5) for picture in pictures)


class Labelling(RuleBasedStateMachine):
    @initialize(table=st.sampled_from(TABLES), kind=st.sampled_from(["txt", "caption", "xmp"]))
    def begin(self, table, kind):
        self.start, self.root = Path.cwd(), tempfile.mkdtemp()
        os.chdir(self.root)
        Path("set").mkdir(), os.chdir("set")
        self.table, self.kind, self.serial = table, kind, count(1)
        self.texts = set()  # a person's, which must still be somewhere
        self.unread = set()  # the places with edits that no whole run has seen
        for _ in range(3):
            self.add(0)
        self.caption("table and sidecar", "skip")

    def teardown(self):
        if hasattr(self, "root"):
            try:
                self.caption("table and sidecar", "skip")
            finally:
                os.chdir(self.start)
                shutil.rmtree(self.root)

    @property
    def pictures(self):
        return sorted(path.as_posix() for path in Path().rglob("*.png"))

    def pick(self, number):
        return self.pictures[number % len(self.pictures)]

    def new_name(self, folder):
        Path(f"f{folder % 2}").mkdir(exist_ok=True)
        return f"f{folder % 2}/{next(self.serial)}.png"

    def run(self, named, existing):
        output = self.table if "table" in named else "g.html" if "gallery" in named else None
        kind = self.kind if "sidecar" in named else None
        with patch.object(caption_job, "Captioner", NumberCaptioner):
            summary = caption_job.caption_files(".", output=output, sidecar=kind, existing=existing)
        assert not summary.failures
        return [place for place in (output, kind) if place], summary

    runs = st.sampled_from(["table and sidecar", "table", "sidecar", "gallery and sidecar"])

    @rule(named=runs, existing=st.sampled_from(["skip", "renew"]))
    def caption(self, named, existing):
        places, summary = self.run(named, existing)
        self.unread -= set(places)
        views = [shown(place) for place in places]
        for picture in self.pictures:
            texts = {view[picture] for view in views}
            assert all(x == caption_of(picture) or x.startswith("Mine") for x in texts), views
            is_named = any(line.startswith(f"{picture}:") for line in summary.conflicts)
            assert is_named == (len(texts) > 1)
        if named == "table and sidecar":
            everything = "".join(
                path.read_text("utf-8")
                for path in Path().rglob("*")
                if path.suffix in (Path(self.table).suffix, f".{self.kind}")
            )
            assert all(text in everything for text in self.texts)

    @rule(named=runs, commits=st.integers(0, 6), is_kill=st.booleans())
    def interrupt(self, named, commits, is_kill):
        """At any write to a journal. After a kill, nothing more is written."""
        commit, calls = Journal.commit, count()

        def commit_or_stop(journal):
            if (call := next(calls)) == commits or (is_kill and call > commits):
                raise KeyboardInterrupt
            return commit(journal)

        with patch.object(Journal, "commit", commit_or_stop), suppress(KeyboardInterrupt):
            self.run(named, "skip")

    @rule(number=numbers, in_table=st.booleans())
    def edit(self, number, in_table):
        place, picture = self.table if in_table else self.kind, self.pick(number)
        if (old := shown(place).get(picture)) is not None or not in_table:
            self.texts.discard(old)
            write(place, picture, text := f"Mine, {next(self.serial)}!")
            self.texts.add(text)
            self.unread.add(place)

    @precondition(lambda self: shown(self.table))
    @rule(as_excel=st.booleans(), with_column=st.booleans())
    def save_again(self, as_excel, with_column):
        records = [row | {"note": "x"} if with_column else row for row in rows(self.table)]
        save(self.table, records[::-1], as_excel=as_excel)

    @rule(folder=numbers)
    def add(self, folder):
        Image.new("L", (4, 4), next(self.serial)).save(self.new_name(folder))

    @rule(number=numbers)
    def replace(self, number):
        Image.new("L", (4, 4), next(self.serial)).save(self.pick(number))

    @rule(number=numbers, other=numbers)
    def swap(self, number, other):
        first, second = Path(self.pick(number)), Path(self.pick(other))
        contents = first.read_bytes(), second.read_bytes()
        first.write_bytes(contents[1]), second.write_bytes(contents[0])

    @rule(number=numbers, with_sidecar=st.booleans())
    def rename(self, number, with_sidecar):
        old = Path(self.pick(number))
        new = old.rename(old.with_stem(str(next(self.serial))))
        if with_sidecar and sidecar(self.kind, old).exists():
            sidecar(self.kind, old).rename(sidecar(self.kind, new))

    @rule(number=numbers, is_copy=st.booleans())
    def rename_or_copy_folder(self, number, is_copy):
        is_copy &= len(self.pictures) < 8
        move = shutil.copytree if is_copy else os.rename
        move(Path(self.pick(number)).parent, f"g{next(self.serial)}")

    @rule()
    def copy_everything(self):
        copy = Path(self.root, f"copy{next(self.serial)}")
        shutil.copytree(".", copy, copy_function=shutil.copyfile)
        os.chdir(copy)

    @precondition(lambda self: len(self.pictures) > 1)
    @rule(number=numbers)
    def delete(self, number):
        Path(self.pick(number)).unlink()

    @precondition(lambda self: self.table not in self.unread)
    @rule()
    def delete_table(self):
        Path(self.table).unlink(missing_ok=True)


TestLabelling = Labelling.TestCase
TestLabelling.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],  # shrinking takes minutes
    max_examples=int(os.environ.get("LABEL_EXAMPLES", 60)),
    stateful_step_count=25,
    suppress_health_check=list(HealthCheck),
)
