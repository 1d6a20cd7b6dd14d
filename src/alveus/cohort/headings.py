"""The names that people give to each kind of column."""

import re
from functools import lru_cache

# Spelled as `plain` leaves them. A later line for a role counts only where no name of an earlier line occurs.
HEADINGS = {
    "path": (
        "path filepath filename fname imagepath imgpath scanpath t1path mripath niftipath imagefile scanfile",
        "file image img scan t1 t1w mri nifti volume folder paths files imagename location",
    ),
    "pet": ("petpath petfile fdgpath", "pet fdg fdgpet"),
    "subject": (
        "subject subjectid participant participantid ptid id patient patientid person personid subj subjid"
        " sub subid oasisid",
        "rid pid case caseid subjects subjectnumber subjectcode patientnumber patientno patientcode code",
    ),
    "label": (
        "label labels group dx diagnosis class researchgroup dxgroup diagnosticgroup diag",
        "category condition status outcome target classname",
        "cdr cdrtot cdglobal cdrglobal",
    ),
    "entry": ("dxbl diagnosisbl diagnosissc baselinediagnosis",),
    "session": ("session sessionid ses", "viscode2", "visit viscode visitid visitcode visitnumber timepoint"),
    "date": (
        "acqdate scandate mridate acqtime acquisitiondate studydate",
        "date examdate visitdate examinationdate diagnosisdate sessiondate",
    ),
    "days": ("days daystovisit mrdelay dayssincebaseline",),
    "years": ("yearssincefirstvisit",),
    "birth": ("dob ptdob dateofbirth birthdate", "ptdobyy birthyear yearofbirth yob"),
    "age": ("age", "ageatscan ageatvisit ageatmri ageyears ageinyears ageyrs", "agebl"),
    "sex": ("sex gender mf fm ptgender sexid",),
    "site": ("site siteid center centre", "hospital institution"),
    "image": ("imagedataid imageid",),
    "slice": ("slice sliceindex slicenumber",),
    "modality": ("modality",),
    "space": ("space",),
    "fold": ("fold",),
    "part": ("part",),
}
KNOWN_HEADINGS = {name for lines in HEADINGS.values() for line in lines for name in line.split()}


@lru_cache(maxsize=4096)
def plain(heading: str) -> str:
    """A heading without case, punctuation or a remark in brackets: "Age (years)" gives "age"."""
    return re.sub(r"[\W_]", "", re.sub(r"(?<=.)[(\[].*", "", heading.strip(), flags=re.DOTALL)).casefold()
