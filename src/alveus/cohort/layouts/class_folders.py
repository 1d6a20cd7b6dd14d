"""[train|test/]<class>/[<person>/]<file>, and any other folder that follows no study's convention."""

import re
from collections import Counter

from alveus.cohort.cells import MODALITIES, PARTS, one_spelling
from alveus.cohort.classes import is_known, meaning
from alveus.cohort.rows import Row

MOST_CLASSES = 20
MOST_VOLUMES_OF_A_PERSON = 12  # on average
NOT_NAMES = {*MODALITIES, *PARTS, "images", "scans", "data", "nifti", "nii", "dicom", "dcm", "raw"}
BATCH = re.compile(
    r"(batch|site|cent(er|re)|scanner|dis[ck]|part|set|fold|group|cohort|run|new|old|oasis|aibl)(?![a-z])"
    r"|adni\w{0,2}$|(19|20)\d\d-\d\d|[\d.]+ ?t$",
    re.IGNORECASE,
)
NUMBERED_CLASS = re.compile(r"(class|label|group|stage|grade|cdr)?[-_ ]?\d(\.5)?", re.IGNORECASE)


def label_by_folder(scans: list[Row], guess: bool) -> None:
    """Take parts and labels from the folders' names; if `guess`, also unknown labels, and people."""
    folders = {scan: _folders(scan) for scan in scans}
    for scan in scans:
        above = map(_letters, scan.path.split("/")[:-1])
        scan.part = next((PARTS[name] for name in above if name in PARTS), "")
    levels = [
        {scan: names[depth] for scan, names in folders.items() if len(names) > depth}
        for depth in range(max(map(len, folders.values()), default=0))
    ]
    classes = next((level for level in levels if _has_known_classes(level)), None)
    varied = [level for level in levels if len(set(level.values())) > 1]
    if classes is None and guess and varied and _could_be_classes(varied[0]):
        classes = varied[0]
    if classes is not None:
        for scan, label in zip(classes, one_spelling(list(classes.values())), strict=True):
            scan.label = label
        varied = [level for level in levels[levels.index(classes) + 1 :] if len(set(level.values())) > 1]
    if guess:
        unnamed = {scan: name for scan, name in varied[0].items() if not scan.subject} if varied else {}
        people = unnamed if _could_be_people(unnamed) else {}
        _name_people(people | {scan: scan.subject for scan in scans if scan.subject.startswith("sub-")})


def _folders(scan: Row) -> list[str]:
    """The names that could be a class's or a person's. A DICOM series is itself a folder."""
    names = scan.path.split("/")[: None if scan.is_folder else -1]
    return [name for name in names if name != "." and _letters(name) not in NOT_NAMES]


def _letters(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")


def _has_known_classes(level: dict[Row, str]) -> bool:
    names = set(level.values())
    known = set(filter(is_known, names)) if len(names) <= MOST_CLASSES else set()
    wrapper = len(names) == 1 and any(meaning(name) == "yes" for name in known)  # such as "patients"
    return 2 * len(known) >= len(names) and not wrapper


def _could_be_classes(level: dict[Row, str]) -> bool:
    """Few folders with several scans each, whose names are words or single digits, and so no one's ID."""
    names = set(level.values())
    numbered = len(names) <= 4 and all(NUMBERED_CLASS.fullmatch(name) for name in names)
    worded = not any(character.isdigit() for name in names for character in name)
    file_names = Counter(scan.path.rpartition("/")[2] for scan in level)
    alike = len(names) > 4 and len(file_names) <= len(level) / len(names)  # each holds a t1.nii and a pet.nii
    return (numbered or worded) and not alike and len(names) <= min(MOST_CLASSES, len(level) / 2)


def _name_people(level: dict[Row, str]) -> None:
    people = {(scan.label, name) for scan, name in level.items()}
    # A few names in two classes are people whose diagnosis changed. If most are, each class counts from one.
    classes_of = Counter(name for _, name in people)
    repeated = sum(count > 1 for count in classes_of.values())
    restarts = repeated > 1 and 2 * repeated > len(classes_of) and not any(scan.session for scan in level)
    for scan, name in level.items():
        scan.subject = f"{scan.label}/{name}" if restarts else name


def _could_be_people(level: dict[Row, str]) -> bool:
    """A person's scans are pooled, so folders that merely sort the scans of many must not pass for people."""
    scans = [scan for scan in level if not scan.unfit]
    folders = {(scan.label, level[scan]) for scan in scans}
    volumes = [scan for scan in scans if scan.modality != "image"]
    if len(volumes) > MOST_VOLUMES_OF_A_PERSON * len(folders) or all(
        BATCH.match(name) for _, name in folders
    ):
        return False
    if all(re.search(r"\d", name) for _, name in folders):
        return True
    file_names = [scan.path.rpartition("/")[2] for scan in volumes]
    named_after = all(
        level[scan].casefold() in name.casefold() for scan, name in zip(volumes, file_names, strict=True)
    )
    return bool(volumes) and (
        named_after or 2 * len(set(file_names)) <= len(volumes) or len(volumes) == len(folders)
    )
