"""Tables as Markdown, CSV and LaTeX. Whatever a name holds stays text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from harness.reporting.tables import (
    BASELINE,
    COMMAND,
    NOT_CONVERGED,
    OUTSIDE_MARK,
    STALE,
    STAR,
    WEAKENED,
    Entry,
    Table,
    slug,
)
from harness.workspace.cells import csv_rows

# pdfLaTeX has no Greek in text, and ablations are often named after a weight such as λ, which Unicode spells "lamda".
GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
}
# The marks are set as mathematics, since many installations have them for text only in a Type 3 font.
LATEX_TEXT = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", BASELINE: r"$\dagger$", NOT_CONVERGED: r"$\ddagger$", "\n": " ", "\r": " "}
    | {letter: f"$\\{name.capitalize() if letter.isupper() else name}$" for letter, name in GREEK.items()}
    | {OUTSIDE_MARK: r"$\S$", STALE: r"$\P$", WEAKENED: r"$\diamond$"}
)
LATEX_MARKS = {STAR: "*", BASELINE: r"\dagger", NOT_CONVERGED: r"\ddagger", OUTSIDE_MARK: r"\S"}
LATEX_MARKS |= {STALE: r"\P", WEAKENED: r"\diamond"}
FLOATS_IN_A_ROW = 12  # LaTeX can hold back only so many tables before it must place them


def markdown(tables: Iterable[Table], paragraphs: Iterable[str] = ()) -> str:
    blocks = [_markdown_paragraph(paragraph) for paragraph in paragraphs]
    for table in tables:
        aligned = ["---" if n < table.text_columns else "---:" for n in range(len(table.header))]
        rows = [
            map(_markdown_text, table.flat_header),
            aligned,
            *(map(_markdown_entry, row) for row in table.flat_rows),
        ]
        lines = (f"| {' | '.join(row)} |" for row in rows)
        blocks += [f"### {_markdown_text(table.title)}", "\n".join(lines), _markdown_text(table.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_paragraph(text: str) -> str:
    pieces = COMMAND.split(" ".join(text.splitlines()))  # every second one is a command
    return "".join(f"`{piece}`" if place % 2 else _markdown_text(piece) for place, piece in enumerate(pieces))


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(text.splitlines()))


def _markdown_entry(entry: Entry) -> str:
    text = _markdown_text(entry.text)
    text = f"**{text}**" if entry.bold else f"<ins>{text}</ins>" if entry.underlined else text
    return text + _markdown_text(str(entry).removeprefix(entry.text))


def csv_records(records: Sequence[Mapping[str, object]]) -> str:
    """A row for each, under the first one's keys."""
    return csv_rows([records[0].keys(), *(record.values() for record in records)])


def csv_tables(tables: Iterable[Table]) -> str:
    """One below the other, each with its title in the corner."""
    return "\n".join(
        csv_rows([[table.title, *table.flat_header[1:]], *(map(str, row) for row in table.flat_rows), [table.caption]])
        for table in tables
    )


def latex(tables: Iterable[Table]) -> str:
    """A table's label is made of its words, as in tab:results-cf-standard. The second with those words ends in -2."""
    blocks, uses = [r"% Needs \usepackage{booktabs,graphicx} and \usepackage[T1]{fontenc}."], Counter[str]()
    for count, table in enumerate(tables, 1):
        words = slug(table.label or table.title)
        uses[words] += 1
        blocks.append("\n".join(_latex_lines(table, f"tab:{words}" + f"-{uses[words]}" * (uses[words] > 1))))
        blocks += [r"\clearpage"] * (count % FLOATS_IN_A_ROW == 0)
    return "\n\n".join(blocks) + "\n"


def latex_figures(captions: Mapping[str, str], folder: str = "") -> str:
    """A float for each PDF, which is given by its name without the ending. Each is as wide as it was drawn."""
    blocks = [r"% Needs \usepackage{graphicx} and \usepackage[T1]{fontenc}."]
    for count, (name, caption) in enumerate(captions.items(), 1):
        lines = [
            r"\begin{figure}[tbp]",
            r"\centering",
            rf"\includegraphics{{{folder}{name}.pdf}}",
            rf"\caption{{{_latex_text(caption)}}}",
            rf"\label{{fig:{name}}}",
            r"\end{figure}",
        ]
        blocks += ["\n".join(lines), *[r"\clearpage"] * (count % FLOATS_IN_A_ROW == 0)]
    return "\n\n".join(blocks) + "\n"


def latex_document(files: Iterable[str]) -> str:
    """A whole document that holds these files."""
    preamble = [r"\documentclass{article}", r"\usepackage[T1]{fontenc}", r"\usepackage{booktabs,graphicx}"]
    preamble.append(r"\usepackage[margin=2cm]{geometry}")
    body = [rf"\input{{{name}}}\clearpage" for name in files]
    return "\n".join([*preamble, r"\begin{document}", *body, r"\end{document}", ""])


def _latex_lines(table: Table, label: str) -> Iterator[str]:
    def row(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    yield r"\begin{table*}[tbp]"
    yield r"\centering"
    yield rf"\caption{{{_latex_text(f'{table.title}. {table.caption}'.strip())}}}"
    yield rf"\label{{{label}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{'l' * table.text_columns}{'c' * (len(table.header) - table.text_columns)}}}"
    yield r"\toprule"
    if table.groups:
        yield row(["", *(rf"\multicolumn{{{table.span}}}{{c}}{{{_latex_text(group)}}}" for group in table.groups)])
        firsts = range(2, len(table.header) + 1, table.span)
        yield "".join(rf"\cmidrule(lr){{{first}-{first + table.span - 1}}}" for first in firsts)
    yield row([_latex_text(name) for name in table.header])
    yield r"\midrule"
    for position, entries in enumerate(table.rows):
        if position and position in table.sections:
            yield r"\midrule"
        if heading := table.sections.get(position):
            yield row([rf"\multicolumn{{{len(entries)}}}{{l}}{{\textit{{{_latex_text(heading)}}}}}"])
        yield row([_latex_entry(entry) for entry in entries])
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\end{table*}"


def _latex_text(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(LATEX_TEXT))


def _latex_entry(entry: Entry) -> str:
    text = re.sub(r"(?<!\S)-(?=\d)", "$-$", _latex_text(entry.text))  # a minus, and not a hyphen
    text = rf"\textbf{{{text}}}" if entry.bold else rf"\underline{{{text}}}" if entry.underlined else text
    marks = f"$^{{{''.join(LATEX_MARKS[mark] for mark in entry.marks)}}}$" if entry.marks else ""
    return text + marks + (f" ({_latex_text(entry.note)})" if entry.note else "")
