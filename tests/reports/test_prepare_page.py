import re

import pandas as pd

from alveus.reports.prepare_page import EMBEDDED, Figure, write_prepare_page


def test_a_large_cohort_is_listed_worst_first_and_embeds_only_the_worst_pictures(tmp_path):
    count, file = 200, tmp_path / "a b#.jpg"
    file.write_bytes(b"picture")
    table = pd.DataFrame(
        {"path": [f"<i>{n}" for n in range(count)], "status": "ok", "message": "", "outlier": ""}
    )
    table["quality"] = 100 - table.index / 10
    table.loc[5, "status"], table.loc[6, "outlier"], table.loc[7, "status"] = "failed", "odd", "warning"
    figures = [[Figure(file, (8, 8), "", {})]] * count
    write_prepare_page(
        tmp_path / "page.html", "", table, figures, skipped=pd.DataFrame(), notes=[], synthetic=False
    )
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert re.findall(r"&lt;i&gt;(\d+)", page)[:5] == ["5", "6", "7", "199", "198"]
    assert (page.count("data:image/jpeg"), page.count('src="a%20b%23.jpg"')) == (EMBEDDED, count - EMBEDDED)
