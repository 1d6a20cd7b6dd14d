"""What kind of scan a name describes: a DICOM series description, an archive's folder or a file name."""

import re

T1 = re.compile(r"(?<![a-z])m?t1(?!\d)|mp2?[ _-]?rage|^mpr(?![a-z])|spgr|bravo|tfl3d|t1w|3dt1", re.IGNORECASE)
NOT_T1 = re.compile(
    r"(?<![a-z0-9])(t2w?|t2star|flair|dwi|dti|adc|bold|fmri|rsfmri|asl|swi|tof|(brain)?mask(ed)?|[adf]?seg"
    r"|locali[sz]er|(aahead)?scout|survey|calibration|field_?map(ping)?)(?![a-z0-9])",
    re.IGNORECASE,
)
OTHER_TRACER = re.compile(
    r"av[ _-]?45|av[ _-]?1451|florbeta|flute|flortau|amyloid|amyvid|neuraceq|vizamyl|pittsburgh|mk[ _-]?6240"
    r"|pi[ _-]?2620|nav[ _-]?4694|(?<![a-z])(c?pib|f?fbb|f?fbp|f?ftp|f?fmm|tau)(?![a-z])",
    re.IGNORECASE,
)
FDG = re.compile(r"fdg|deoxyglucose", re.IGNORECASE)
