"""Whether an ID in a table and a name on disk mean the same person."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from alveus.cohort.cells import as_typed, ungrouped
from alveus.cohort.rows import Row
from alveus.imaging.formats import split_name

ADNI_ID = re.compile(r"(?<!\d)\d{3}_S_\d{4,5}(?!\d)")
OASIS_ID = re.compile(r"(OAS[12]_\d{4})_(MR\d)|(OAS[34]\d{4})_(?:[A-Za-z0-9]+_|sess?-)d(\d{4,5})")
WORDS = re.compile(r"[^\W_]+")
# A number after one of these counts something other than people.
COUNTERS = re.compile("t|mp?r|v|visit|m|month|y|d|day|tp|sess?|session|run|rep|anat|echo|slice|disc|fold")
LONGEST_ID = 6  # words


def split_study_id(row: Row) -> None:
    """OASIS names a visit and its person in one ID, which must not pass for a person's."""
    if row.subject.startswith("OAS") and (found := OASIS_ID.fullmatch(row.subject)):
        take_oasis_id(row, found)


def take_oasis_id(row: Row, found: re.Match[str]) -> None:
    row.subject, row.session = found[1] or found[3], found[2] or f"d{found[4]}"
    if found[4]:
        row.day = int(found[4])


def match_ids(in_table: Iterable[str], on_disk: Iterable[str]) -> dict[str, str]:
    """Table IDs to those on disk: exactly, then ever more loosely where just one on each side fits."""
    in_table, on_disk = set(in_table), set(on_disk)
    matches = {name: name for name in in_table & on_disk}
    for form in (_unpunctuated, _unpadded, _number):
        if len(matches) == min(len(in_table), len(on_disk)):
            break
        taken, theirs = set(matches.values()), _unique_by(form, on_disk)
        for key, name in _unique_by(form, in_table).items():
            other = theirs.get(key)
            if other is None or name in matches or other in taken:
                continue
            if form is not _number or _unpadded(name).isdigit() or _unpadded(other).isdigit():
                matches[name] = other
    return matches


def find_ids(in_table: set[str], scans: list[Row], taken: set[str]) -> dict[Row, str]:
    """The table's ID in each scan's path. Those that are `taken` have already been matched with a folder."""
    numbers = {name for name in in_table if _unpadded(name).isdigit()}
    forms = [_unique_by(form, in_table - numbers) for form in (_unpunctuated, _unpadded)]
    hits = {scan: hit for scan in scans if any(forms) and (hit := _named_in(scan.path, forms))}
    # p7 and p007 on disk are two people, so only one that is spelled as in the table matches.
    spellings = Counter(
        name for name, _ in {*hits.values(), *((name, _unpunctuated(name)) for name in taken)}
    )
    found = {
        scan: name
        for scan, (name, spelled) in hits.items()
        if spellings[name] == 1 or spelled == _unpunctuated(name)
    }
    if numbers - taken:
        found |= _numbered(numbers - taken, [scan for scan in scans if scan not in found])
    return found


def _named_in(path: str, forms: list[dict[str, str]]) -> tuple[str, str] | None:
    """The longest ID that is a run of whole words in the path, if no other rivals it; and its spelling."""
    runs = [run for part in _parts(path) for run in _runs(part)]
    for form, ids in enumerate(forms):
        if hits := {run[form]: run[0] for run in runs if run[form] in ids}:
            longest = max(hits, key=len)
            return (ids[longest], hits[longest]) if all(key in longest for key in hits) else None
    return None


def _numbered(ids: set[str], scans: list[Row]) -> dict[Row, str]:
    """Paths hold many numbers, so the ID must be in the same place in all: the first place that fits well."""
    places: dict[tuple[int, int], dict[Row, str]] = {}
    for scan in scans:
        parts = _parts(scan.path)
        for depth, part in enumerate(parts):
            for position, number in enumerate(_numbers(part)):
                for level in (depth, depth - len(parts)):  # folders may lie at different depths
                    places.setdefault((level, position), {})[scan] = number
    fits = {place: match_ids(ids, numbers.values()) for place, numbers in places.items()}
    best = max(map(len, fits.values()), default=0)
    good = [place for place, fit in fits.items() if fit and 2 * len(fit) > best]
    if not good:
        return {}
    most = max(len(places[place]) for place in good)
    chosen = next(place for place in good if len(places[place]) == most)
    names = {number: name for name, number in fits[chosen].items()}
    return {scan: names[number] for scan, number in places[chosen].items() if number in names}


def _numbers(name: str) -> Iterator[str]:
    for word, number in re.findall(r"([^\W\d_]*)[-_ ]?(\d+)", name.casefold()):
        if not COUNTERS.fullmatch(word):
            yield number


def _parts(path: str) -> list[str]:
    *folders, name = path.replace("\\", "/").split("/")
    return [*folders, re.sub(r"^(s\d*)?mw[pc]1", "", split_name(name)[0])]


@lru_cache(maxsize=256)
def _runs(name: str) -> list[tuple[str, str]]:
    words = WORDS.findall(as_typed(name))
    spans = [
        (start, end) for end in range(1, len(words) + 1) for start in range(max(0, end - LONGEST_ID), end)
    ]
    return [
        (_unpunctuated(run), _unpadded(run)) for run in ("_".join(words[start:end]) for start, end in spans)
    ]


def _unique_by(form: Callable[[str], str], names: set[str]) -> dict[str, str]:
    keys = {name: form(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if key and counts[key] == 1}


@lru_cache(maxsize=4096)
def _unpunctuated(name: str) -> str:
    """Without case, punctuation, or the prefixes of BIDS and Clinica: sub-ADNI002S0295 is 002_S_0295."""
    name = ungrouped(as_typed(name))
    name = re.sub(r"^sub[-_](adni(?=\d{3}s)|aibl(?=\d))?", "", name.casefold()).replace("oasis", "oas")
    name = re.sub(r"^(oas[12])_", r"\1", name)
    return re.sub(r"[\W_]+(?!\d)|(?<![\d\W_])[\W_]+|^[\W_]+", "", re.sub(r"[\W_]+", "_", name))


def _unpadded(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", _unpunctuated(name))


def _number(name: str) -> str:
    """The only number in an ID; of ADNI's, the last, which is the RID."""
    found = re.fullmatch(r"(?:\d+s|[a-z]*)(\d+)", _unpadded(name))
    return found[1] if found else ""
