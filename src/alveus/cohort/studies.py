"""The tables that ADNI, AIBL and OASIS publish: how each is known by its columns, and what its codes mean."""

from dataclasses import dataclass, field
from itertools import permutations

from alveus.cohort.headings import plain

DIAGNOSES = {"1": "CN", "2": "MCI", "3": "AD"}
ADNI_NAMES = {"dementia": "AD", "smc": "CN", "nl": "CN"}
ADNI_NAMES |= {  # as early releases of ADNIMERGE name a change
    f"{before} to {after}": ADNI_NAMES.get(after, "MCI")
    for before, after in permutations(["nl", "mci", "dementia"], 2)
}
ADNI_CODES = {
    "diagnosis": DIAGNOSES | ADNI_NAMES,
    "dxcurren": DIAGNOSES,
    # Stable (1-3), converted (4-6) or reverted (7-9); this is the state reached.
    "dxchange": {
        code: name for name, codes in {"CN": "179", "MCI": "248", "AD": "356"}.items() for code in codes
    },
    **dict.fromkeys(["dx", "dxbl"], ADNI_NAMES),
    **dict.fromkeys(
        ["group", "researchgroup"], ADNI_NAMES | {"patient": ""}
    ),  # said of anyone not yet grouped
}
RATINGS = {"0": "CN", "0.5": "AD", "1": "AD", "2": "AD", "3": "AD"}
FROM_RATINGS = (
    "Labels come from the clinical dementia rating: CN for 0, and AD for 0.5 or more, whatever the cause. "
    "--label-column {} gives the ratings themselves."
)
SEX_CODES = {"1": "M", "2": "F"}


@dataclass(frozen=True)
class StudyTable:
    """Headings are spelled as `plain` leaves them; of several with spaces between, any one will do."""

    name: str
    signature: tuple[str, ...]
    columns: dict[str, str]  # the roles that general rules would get wrong; "" for none
    labels: str = ""  # the label is in the first of these that is filled
    codes: dict[str, dict[str, str]] = field(default_factory=dict)  # by column; other numbers mean nothing
    age_at_entry: bool = False
    ratings: bool = False
    unless: str = ""  # headings which show that a user has made the table their own


ADNI_VISIT = {"subject": "ptid rid", "session": "viscode2 viscode", "date": "examdate"}
OWN_LABELS = "label group dx diagnosis class"
STUDY_TABLES = (
    StudyTable(
        "the archive's list of images",
        ("imagedataid imageid", "subject subjectid", "group researchgroup", "acqdate studydate"),
        {"label": "", "entry": "group researchgroup", "modality": ""},
        codes=ADNI_CODES,
        unless="label dx diagnosis",
    ),
    StudyTable("ADNIMERGE", ("ptid rid", "dxbl", "viscode examdate"), ADNI_VISIT, "dx", ADNI_CODES, True),
    StudyTable(
        "a diagnostic summary",
        ("ptid rid", "viscode viscode2 examdate", "diagnosis dxcurren dxchange"),
        ADNI_VISIT,
        "diagnosis dxcurren dxchange",
        ADNI_CODES,
        unless="label",
    ),
    StudyTable(
        "demographics", ("ptid rid", "ptgender"), ADNI_VISIT | {"session": "", "date": ""}, unless=OWN_LABELS
    ),
    StudyTable("visit dates", ("rid", "viscode", "examdate"), ADNI_VISIT | {"label": ""}, unless=OWN_LABELS),
    StudyTable(
        "OASIS-1", ("id", "hand etiv mf", "cdr"), {}, "cdr", {"cdr": RATINGS}, ratings=True, unless=OWN_LABELS
    ),
    StudyTable(
        "OASIS-2",
        ("mriid", "cdr"),
        {"subject": "mriid", "session": ""},
        "cdr",
        {"cdr": RATINGS},
        ratings=True,
    ),
    StudyTable(
        "OASIS-3",
        ("oasisid adrcadrcclinicaldataid", "cdrtot cdr"),
        {"subject": "adrcadrcclinicaldataid oasisid"},
        "cdrtot cdr",
        {"cdrtot": RATINGS, "cdr": RATINGS},
        ratings=True,
        unless=OWN_LABELS,
    ),
    StudyTable("demographics", ("oasisid", "ageatentry"), {"age": "ageatentry"}, age_at_entry=True),
)


def study_table(header: list[str]) -> StudyTable | None:
    names = set(map(plain, header))
    for table in STUDY_TABLES:
        if all(names.intersection(some.split()) for some in table.signature) and names.isdisjoint(
            table.unless.split()
        ):
            return table
    return None
