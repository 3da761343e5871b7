"""Finds the pictures in folders."""

# Over 100,000 files, os.path is several times as fast as pathlib.
# ruff: noqa: PTH110, PTH112, PTH113, PTH116, PTH118, PTH207

import glob
import logging
import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cache
from pathlib import Path

from captioner.data.extras import JPEG_XL, RAW, Extra
from captioner.errors import CaptionerError
from captioner.files import AnyPath
from captioner.terminal import printable

log = logging.getLogger(__name__)


def _suffixes(text: str) -> frozenset[str]:
    return frozenset(f".{word}" for word in text.split())


RAW_SUFFIXES = _suffixes("""
    3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl
    sr2 srf srw
""")
PICTURE_SUFFIXES = RAW_SUFFIXES | _suffixes("""
    jpg jpeg jpe jfif jif pjpeg mpo png apng gif bmp dib webp tif tiff avif heic heif hif
    pbm pgm ppm pnm jp2 j2k jpf jpx ico tga jxl
""")
# Pictures too, so their owner is told that they were left out.
_UNSUPPORTED = _suffixes("dcm dds eps exr gpr hdr jxr kra pcx psb psd qoi svg x3f xcf")
_FOUND_IN_FOLDERS = PICTURE_SUFFIXES | _UNSUPPORTED
# What `photos/*` brings along. Any other file that is named outright is tried as a picture.
_COMPANIONS = _suffixes("""
    txt caption xmp json jsonl csv tsv html md xml toml yaml pdf db ini aae pp3 dop thm npz
    safetensors zip 7z rar tar gz mp4 mov m4v avi mkv webm journal journal-wal ds_store
""")
# Thumbnails and deleted files.
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "#recycle", "System Volume Information"}
# Folders that are one file to their owner, and that only their program may write in.
_LIBRARIES = _suffixes("""
    photoslibrary photolibrary migratedphotolibrary aplibrary migratedaplibrary lrdata lrlibrary
    lrcat-data cocatalog imovielibrary fcpbundle
""")
# OneTrainer's masks and conditions, and the usual name of a mask beside its picture.
_MASK = re.compile(r"(.*)(?:(-masklabel|-condlabel)|[-_.]mask)\.png", re.I | re.S)
_DEVELOPED = _suffixes("jpg jpeg heic heif hif")  # what a camera writes beside a RAW file


@dataclass(frozen=True)
class Scan:
    pictures: list[str] = field(default_factory=list)  # as text: a third of a Path's memory
    unsupported: Counter[str] = field(default_factory=Counter)  # by suffix, such as ".cr2"
    problems: list[str] = field(default_factory=list)  # paths that are absent or cannot be listed

    def with_warnings(self) -> list[str]:
        """The pictures, after a warning for whatever was left out."""
        for problem in self.problems:
            log.warning("%s", printable(problem))
        if others := by_suffix(self.unsupported):
            log.warning("Left out, as their formats cannot be read: %s.", others)
        return self.pictures


def find_pictures(paths: Iterable[AnyPath], exclude: str | Iterable[str] = ()) -> list[Path]:
    return list(map(Path, scan_pictures(paths, exclude).with_warnings()))


def scan_pictures(paths: AnyPath | Iterable[AnyPath], exclude: str | Iterable[str] = ()) -> Scan:
    """The files named, and the pictures under the folders named by order of path, each once.

    `exclude` holds patterns, as `excluder` takes them. No picture is opened. Finding none is an
    error.
    """
    scan, walker = Scan(), _Walker(excluder(exclude))
    named = [name for path in path_list(paths) for name in _expanded(path)]
    for path in named:
        if len(named) > 1 and _suffix(path.rstrip("/" + os.sep)) in _LIBRARIES:
            continue  # `*` brought it along
        scan.pictures.extend(walker.files(path, scan.problems))
    _keep_photos(scan)
    if not scan.pictures:
        where = f" in {named[0]}" if len(named) == 1 else ""
        lines = [*scan.problems[:10], f"No pictures were found{where}."]
        if scan.unsupported:
            lines.append(f"These formats cannot be read: {by_suffix(scan.unsupported)}.")
        raise CaptionerError("\n".join(lines))
    return scan


def path_list(paths: AnyPath | Iterable[AnyPath]) -> list[str]:
    return [os.fspath(x) for x in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def excluder(patterns: str | Iterable[str]) -> Callable[[str], bool]:
    """Whether a path is left out, in any letter case: by `*.png`, `drafts` or `2019/raw/*`.

    A pattern is compared with the path's last parts, one for one, so that the folders above those
    that are walked cannot exclude everything.
    """
    globs = [
        os.path.normpath(glob_).replace(os.sep, "/").removeprefix("**/").strip("/")
        for glob_ in path_list(patterns)
    ]
    if not globs:
        return lambda path: False
    rules = [
        (None if "**" in glob_ else -1 - glob_.count("/"), re.compile(translate(form), re.I))
        for glob_ in globs
        for literal in {glob_, glob.escape(glob_)}  # "set [v2]" may be meant as it is written
        for form in ([f"*/{literal}", f"*/{literal.replace('**/', '')}"])
    ]

    def is_excluded(path: str) -> bool:
        parts = path.replace(os.sep, "/").split("/")
        return any(rule.match("/" + "/".join(parts[start:])) for start, rule in rules)

    return is_excluded


def path_excluder(patterns: str | Iterable[str]) -> Callable[[str], bool]:
    """As `excluder`, for a relative path that was not walked to: its folders count too."""
    is_excluded = excluder(patterns)

    def has_excluded_part(path: str) -> bool:
        parts = path.replace("\\", "/").split("/") if path else []
        return any(is_excluded("/".join(parts[: end + 1])) for end in range(len(parts)))

    return has_excluded_part


def is_passed_over(name: str) -> bool:
    """Whether a file or a folder is hidden, or a program's own."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS or _suffix(name) in _LIBRARIES


def by_suffix(counts: Counter[str]) -> str:
    """Such as "12 .cr2, 1 .psd"."""
    text = ", ".join(f"{count:,} {suffix}" for suffix, count in counts.most_common())
    hints = sorted({extra.hint for suffix in counts if (extra := _missing_extra(suffix))})
    return f"{text} ({'; '.join(hints)})" if hints else text


def _missing_extra(suffix: str) -> Extra | None:
    extra = RAW if suffix in RAW_SUFFIXES else JPEG_XL if suffix == ".jxl" else None
    return None if extra is None or extra.is_installed else extra


def _keep_photos(scan: Scan) -> None:
    """Take out masks, the RAW twins of JPEGs, and the formats that cannot be read here."""
    suffixes = list(map(_suffix, scan.pictures))
    lacking = {
        suffix for suffix in set(suffixes) if suffix in _UNSUPPORTED or _missing_extra(suffix)
    }
    has_masks = ".png" in suffixes and any(
        path[-9:].lower().endswith(("label.png", "mask.png")) for path in scan.pictures
    )
    if not (lacking or has_masks or RAW_SUFFIXES.intersection(suffixes)):
        return
    pictures = list(zip(scan.pictures, suffixes, strict=True))
    stems = [path.removesuffix(path[-len(suffix) :]).lower() for path, suffix in pictures]
    developed = {stem for stem, x in zip(stems, pictures, strict=True) if x[1] in _DEVELOPED}
    known = {stem for stem, x in zip(stems, suffixes, strict=True) if x not in _UNSUPPORTED}
    scan.pictures.clear()
    masks = []
    for (path, suffix), stem in zip(pictures, stems, strict=True):
        if suffix in RAW_SUFFIXES and stem in developed:
            continue
        if suffix in lacking:
            scan.unsupported[suffix] += 1
        elif (mask := _MASK.fullmatch(path)) and (mask[2] or mask[1].lower() in known):
            masks.append(path)
        else:
            scan.pictures.append(path)
    if masks:
        log.info("Passed over the masks of other pictures: %d, such as %s.", len(masks), masks[0])


def _suffix(path: str) -> str:
    return path[path.rfind(".") :].lower()


def _expanded(path: str) -> list[str]:
    """Windows' shells leave wildcards to the program. A name that exists is never a pattern."""
    if os.name == "nt" and not os.path.lexists(path):
        return sorted(glob.glob(path.replace("[", "[[]"))) or [path]
    return [path]


class _Walker:
    """Visits each folder and file once, however many names and links lead to it."""

    def __init__(self, is_excluded: Callable[[str], object]) -> None:
        self._is_excluded = is_excluded
        self._real = cache(os.path.realpath)
        self._listed: set[str] = set()
        self._named: set[tuple[str, str]] = set()

    def files(self, path: str, problems: list[str]) -> Iterator[str]:
        if os.path.isdir(path):
            # Links wait until last, so that a folder goes by its own name where it has one.
            roots = deque([str(Path(path))])
            while roots:
                yield from self._walk(roots.popleft(), roots, problems)
        elif os.path.isfile(path):
            folder, name = os.path.split(path)
            key = self._real(folder), name
            is_listed = key[0] in self._listed and _suffix(name) in _FOUND_IN_FOLDERS
            is_unwanted = (
                name.startswith("._") or _suffix(name) in _COMPANIONS or self._is_excluded(path)
            )
            if not (is_listed or is_unwanted or key in self._named):
                self._named.add(key)
                yield path
        else:
            try:
                os.stat(path)
                problems.append(f"{path}: not a regular file")
            except (OSError, ValueError) as error:
                problems.append(f"{path}: {getattr(error, 'strerror', error)}")

    def _walk(self, root: str, links: deque[str], problems: list[str]) -> Iterator[str]:
        stack = [os.path.join(root, "")]
        while stack:
            path = stack.pop()
            if not path.endswith(os.sep):
                yield path
            elif (real := self._real(path)) not in self._listed:
                self._listed.add(real)
                try:
                    stack += self._entries(path, real, links)
                except OSError as error:
                    problems.append(f"{path}: {error.strerror}")

    def _entries(self, folder: str, real: str, links: deque[str]) -> list[str]:
        """Last first. A folder's path ends in a separator."""
        found: list[str] = []
        linked: list[str] = []
        lead = folder.removeprefix(os.curdir + os.sep)
        with os.scandir(folder) as entries:
            for entry in entries:
                name, is_link = entry.name, entry.is_symlink()
                path = lead + name
                if os.path.isdir(path) if is_link else entry.is_dir():
                    if not (is_passed_over(name) or self._is_excluded(path)):
                        (linked if is_link else found).append(path + os.sep * (not is_link))
                elif _suffix(name) in _FOUND_IN_FOLDERS and name[0] != ".":
                    # A pipe would block. A broken link passes, so that its reader names it.
                    is_file = os.path.isfile(path) if is_link else entry.is_file()
                    is_wanted = (real, name) not in self._named and not self._is_excluded(path)
                    if is_wanted and (is_file or not os.path.exists(path)):
                        found.append(path)
        links += sorted(linked)
        return sorted(found, reverse=True)
