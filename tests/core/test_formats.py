import csv
import io
import shutil
import subprocess

import pytest

from harness.reporting.formats import csv_tables, latex, markdown
from harness.reporting.tables import Entry, Table
from harness.workspace.cells import csv_rows

NAMES = ["a_b & 5% <x>", "=1+1", r"\input{x} $y$ #1 ~^|", "[1] *z* --"]
TABLE = Table(
    NAMES[0],
    ["Model", "Recall@20", "NDCG@20"],
    [
        [Entry(name, "†"), Entry("1.00 ± 0.10", "*", bold=True), Entry("2", "‡", "4 of 5", False, True)]
        for name in NAMES
    ],
    NAMES[2],
    groups=[NAMES[0]],
)


def test_latex_escapes_names_and_marks_the_best():
    text = latex([TABLE])
    assert r"a\_b \& 5\% \textless{}x\textgreater{}$^{\dagger}$ & \textbf{1.00 $\pm$ 0.10}$^{*}$ & " in text
    assert r"\underline{2}$^{\ddagger}$ (4 of 5) \\" in text
    assert r"\input" not in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_compiled_page_shows_each_name_as_it_is(tmp_path):
    (tmp_path / "page.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{latex([TABLE])}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, check=True, capture_output=True)
    shown = subprocess.check_output(["pdftotext", "-layout", "page.pdf", "-"], cwd=tmp_path, text=True)
    for part in ("& 5% <x>", "=1+1", r"\input{x} $y$ #1", "[1] *z* --"):
        assert part in shown


def test_markdown_keeps_a_row_s_cells_apart():
    rows = [line for line in markdown([TABLE]).splitlines() if line.startswith("|")]
    assert {line.replace(r"\|", "").count("|") for line in rows} == {4}
    assert rows[2] == r"| a\_b \& 5% \<x\>† | **1.00 ± 0.10**\* | <ins>2</ins>‡ (4 of 5) |"


def test_csv_holds_no_formula():
    firsts = [row[0] for row in csv.reader(io.StringIO(csv_tables([TABLE])))]
    assert firsts[1:3] == ["a_b & 5% <x>†", "'=1+1†"]
    assert csv_rows([["+a", "@b", " =c", "-d", "-1.5", -2, "e=f"]]) == "'+a,'@b,' =c,'-d,-1.5,-2,e=f\n"
