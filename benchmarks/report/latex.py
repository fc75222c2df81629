r"""Sections as LaTeX, with booktabs."""

import re
from collections.abc import Sequence

from benchmarks.report.document import Section, Sheet
from benchmarks.report.notes import legend

__all__ = ["as_document", "as_tables"]

SYMBOLS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after the end of a row, these two would be read as its options
    "*": "{*}",
    "–": "--",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "²": r"$^2$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "−": "$-$",
    "↓": r"$\downarrow$",
    "↑": r"$\uparrow$",
    "→": r"$\to$",
}
# pdfLaTeX stops at any other character than these, so the rest are given by their numbers.
BEYOND_LATEX = re.compile("[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]")
ROWS_ON_A_PAGE, LONGEST_TEXT = 45, 200


def as_tables(section: Section) -> str:
    r"""Returns floats to put into a paper, with labels, and captions that explain the marks."""

    lines = ["% Needs the packages booktabs and graphicx."]
    parts = [(sheet, tabular) for sheet in section.sheets for tabular in _tabulars(sheet)]
    label = section.name.encode("ascii", "ignore").decode()

    for number, (sheet, tabular) in enumerate(parts, 1):
        words = filter(None, (section.title, sheet.title, section.caption, *legend([sheet])))
        caption = " ".join(f"{part.rstrip('.')}." for part in words)
        lines += [r"\begin{table}[tbp]", r"\centering", rf"\caption{{{_prose(caption)}}}"]
        lines += [rf"\label{{tab:{label}{f'-{number}' * (number > 1)}}}", r"\medskip", tabular]
        lines += [r"\end{table}", r"\clearpage" * bool(sheet.rows[ROWS_ON_A_PAGE:])]

    return "\n".join([*filter(None, lines), *(f"% {_plain(n)}" for n in section.notes), ""])


def as_document(sections: Sequence[Section]) -> str:
    r"""Returns a whole document, with every table and its notes."""

    lines = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}", r"\parindent=0pt"]
    lines += [r"\parskip=6pt", r"\raggedright", r"\begin{document}"]

    for section in sections:
        lines += [rf"\section*{{{_prose(section.title)}}}", _plain(section.caption)]
        for sheet in section.sheets:
            lines += [sheet.title and rf"\subsection*{{{_prose(sheet.title)}}}", *_tabulars(sheet)]
        lines += (rf"{{\small {_prose(note)}\par}}" for note in section.notes)

    return "\n\n".join([*filter(None, lines), "\\end{document}\n"])


def _tabulars(sheet: Sheet) -> list[str]:
    r"""Returns a table in parts that fit a page, each shrunk to the line if it is wider."""

    def line(texts: Sequence[str]) -> str:
        return " & ".join(texts) + r" \\"

    def short(text: str) -> str:  # TeX cannot measure a box of over five metres
        return _plain(text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "...")

    rows = [
        line([rf"\textbf{{{short(e.text)}}}" if e.is_tied else short(e.text) for e in row])
        for row in sheet.rows
    ]
    columns = "l" * sheet.labels + "r" * (len(sheet.header) - sheet.labels)
    start = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line([*map(short, sheet.words or sheet.header)]),
        r"\midrule",
    ]

    return [
        "\n".join([*start, *rows[i : i + ROWS_ON_A_PAGE], r"\bottomrule", r"\end{tabular}}"])
        for i in range(0, len(rows), ROWS_ON_A_PAGE)
    ]


def _prose(text: str) -> str:
    r"""Lets a line break within a long path."""

    return _plain(text).replace("/", r"/\allowbreak{}")


def _plain(text: str) -> str:
    text = re.sub(r"^-(?=\d)", "−", " ".join(text.split()))
    text = "-{}".join(
        part.translate(str.maketrans(SYMBOLS)) for part in re.split("-(?=[-–])", text)
    )

    return BEYOND_LATEX.sub(lambda found: f"(U+{ord(found[0]):04X})", text)
