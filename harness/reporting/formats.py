"""Tables as Markdown, CSV and LaTeX. Whatever a name holds stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from harness.reporting.tables import BASELINE, NOT_CONVERGED, STAR, Entry, Table

LATEX_TEXT = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", BASELINE: r"\dag{}", NOT_CONVERGED: r"\ddag{}", "\n": " ", "\r": " "}
)
LATEX_MARKS = {STAR: "*", BASELINE: r"\dagger", NOT_CONVERGED: r"\ddagger"}
# A spreadsheet would run these as formulas. A negative number is harmless.
FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e-?\d+)?$)\s*[=+\-@]|[\t\r]")


def markdown(tables: Iterable[Table], paragraphs: Iterable[str] = ()) -> str:
    blocks = [_markdown_text(paragraph) for paragraph in paragraphs]
    for table in tables:
        aligned = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
        rows = [map(_markdown_text, table.flat_header), aligned, *(map(_markdown_entry, row) for row in table.rows)]
        lines = (f"| {' | '.join(row)} |" for row in rows)
        blocks += [f"### {_markdown_text(table.title)}", "\n".join(lines), _markdown_text(table.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.splitlines()))


def _markdown_entry(entry: Entry) -> str:
    text = _markdown_text(entry.text)
    text = f"**{text}**" if entry.bold else f"<ins>{text}</ins>" if entry.underlined else text
    return text + _markdown_text(str(entry).removeprefix(entry.text))


def inert(text: str) -> str:
    return f"'{text}" if FORMULA.match(text) else text


def csv_rows(rows: Iterable[Iterable[object]]) -> str:
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return file.getvalue()


def csv_tables(tables: Iterable[Table]) -> str:
    """One below the other, each with its title in the corner."""
    return "\n".join(
        csv_rows([[table.title, *table.flat_header[1:]], *(map(str, row) for row in table.rows), [table.caption]])
        for table in tables
    )


def latex(tables: Iterable[Table]) -> str:
    blocks = ("\n".join(_latex_lines(table)) for table in tables)
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}.", *blocks]) + "\n"


def _latex_lines(table: Table) -> Iterator[str]:
    def row(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    yield r"\begin{table*}[tbp]"
    yield r"\centering"
    yield rf"\caption{{{_latex_text(f'{table.title}. {table.caption}'.strip())}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{'l' * table.text_columns}{'c' * (len(table.header) - table.text_columns)}}}"
    yield r"\toprule"
    if table.groups:
        yield row(["", *(rf"\multicolumn{{{table.span}}}{{c}}{{{_latex_text(group)}}}" for group in table.groups)])
        firsts = range(2, len(table.header) + 1, table.span)
        yield "".join(rf"\cmidrule(lr){{{first}-{first + table.span - 1}}}" for first in firsts)
    yield row([_latex_text(name) for name in table.header])
    yield r"\midrule"
    yield from (row([_latex_entry(entry) for entry in entries]) for entries in table.rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\end{table*}"


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(LATEX_TEXT))


def _latex_entry(entry: Entry) -> str:
    text = _latex_text(entry.text)
    text = rf"\textbf{{{text}}}" if entry.bold else rf"\underline{{{text}}}" if entry.underlined else text
    marks = f"$^{{{''.join(LATEX_MARKS[mark] for mark in entry.marks)}}}$" if entry.marks else ""
    return text + marks + (f" ({_latex_text(entry.note)})" if entry.note else "")
