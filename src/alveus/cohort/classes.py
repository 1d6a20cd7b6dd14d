"""Which labels make which classes, and in what order."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from alveus.runtime.errors import AlveusError

# The field's names in order of severity. Those on one line mean the same. Spelled as `_plain` leaves them.
KNOWN = (
    "cn nc hc nl ctl ctrl control controls normal healthy healthycontrol normalcontrol cognitivelynormal cu",
    "nonad notad noad",
    "nondemented nondementia nodementia notdemented noimpairment",
    "no false negative",
    "younger young",
    "smc scd",
    "emci earlymci",
    "smci stablemci mcinc",
    "mci mildcognitiveimpairment",
    "lmci latemci",
    "pmci progressivemci mcic",
    "converted",
    "verymilddemented verymilddementia verymildimpairment verymild",
    "milddemented milddementia mildimpairment mild",
    "moderatedemented moderatedementia moderateimpairment moderate",
    "severedemented severedementia severe",
    "ad alzheimer alzheimers alzheimerdisease alzheimersdisease",
    "demented dementia",
    "yes true positive patient patients case cases",
    "older old",
)
SEVERITY = {name: rank for rank, line in enumerate(KNOWN) for name in line.split()}
UNKNOWN_SEVERITY = SEVERITY["smc"] - 0.5  # after every name for controls, and before every name for disease
# ADNI's finer groups count as these, unless the classes name them.
BROADER = {"smc": "CN", "emci": "MCI", "lmci": "MCI"}


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]  # the control class first
    members: dict[str, tuple[str, ...]]  # each class's labels

    def of(self, label: str) -> str:
        """The class of a label, or "" if it has none."""
        if not label.strip():
            return ""
        for spelling, form in ((label, _folded), (label, meaning), (_broader(label), meaning)):
            for name in self.names:
                if form(spelling) in map(form, self.members[name]):
                    return name
        return next((name for name in self.names if _folded(name) == _folded(label)), "")


def choose_classes(labels: Iterable[str], wanted: str | Sequence[str] | None) -> Classes:
    """The classes that `wanted` lists, such as "CN,impaired=MCI+AD", or else all, in order of severity."""
    found = [label for label in dict.fromkeys(labels) if label.strip()]
    if not wanted:
        return _all_classes(found)
    members: dict[str, tuple[str, ...]] = {}
    taken: set[str] = set()
    for entry in wanted.split(",") if isinstance(wanted, str) else wanted:
        name, parts = _parse(entry.strip(), found)
        for part in parts:
            if not any(Classes((part,), {part: (part,)}).of(label) for label in found):
                raise AlveusError(
                    f"--classes names {part!r}, but no scan has that label. "
                    f"The labels are: {', '.join(by_severity(found)[:20]) or 'none'}."
                )
        if taken & (claimed := {_folded(text) for text in (name, *parts)}):
            raise AlveusError(f"--classes names {entry.strip()!r} twice. Put each label in one class.")
        taken |= claimed
        members[name] = parts
    return Classes(tuple(members), members)


def by_severity(labels: Iterable[str]) -> list[str]:
    """Known names from healthy to ill, numbers rising, and the rest alphabetically between the two."""

    def place(label: str) -> tuple[float, float, str]:
        number = float(label) if re.fullmatch(r"-?\d+(\.\d+)?", label) else float("inf")
        return SEVERITY.get(_plain(label), UNKNOWN_SEVERITY), number, label.casefold()

    return sorted(labels, key=place)


@lru_cache(maxsize=1024)
def meaning(label: str) -> str:
    """What all spellings of one label have in common: "NC", "cn " and "Control" give the same."""
    rank = SEVERITY.get(_plain(label))
    return _folded(label) if rank is None else KNOWN[rank].split()[0]


def is_known(label: str) -> bool:
    return _plain(label) in SEVERITY


def _all_classes(found: list[str]) -> Classes:
    """One class per meaning. ADNI's finer groups fold into their broader one, unless one class is left."""
    folding = len({meaning(_broader(label)) for label in found}) > 1
    groups: dict[str, list[str]] = {}
    for label in sorted(found, key=lambda label: meaning(label) in BROADER):
        name = _broader(label) if folding else label
        groups.setdefault(meaning(name), [name]).append(label)
    members = {own[0].strip(): tuple(dict.fromkeys(own)) for own in groups.values()}
    return Classes(tuple(by_severity(members)), members)


def _parse(entry: str, found: list[str]) -> tuple[str, tuple[str, ...]]:
    if _folded(entry) in map(_folded, found):  # a label may itself hold = or +
        return entry, (entry,)
    name, _, parts = entry.partition("=")
    return name.strip(), tuple(part.strip() for part in (parts or name).split("+"))


def _broader(label: str) -> str:
    return BROADER.get(meaning(label), label)


def _folded(label: str) -> str:
    return " ".join(label.split()).casefold()


def _plain(label: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)|['\u2019]|\.$", "", _folded(label))
