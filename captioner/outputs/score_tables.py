"""A score report as a table for the terminal, Markdown or LaTeX."""

import re

from captioner.errors import UsageError
from captioner.outputs.row_tables import aligned
from captioner.scoring.report import Report, SystemReport

_LEVEL = 0.05
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def score_table(report: Report, style: str = "text") -> str:
    """`style` is text, markdown or latex."""
    styles = {"text": _text, "markdown": _markdown, "latex": _latex}
    if style not in styles:
        raise UsageError(f"There is no table style {style!r}. Choose from {', '.join(styles)}.")
    return styles[style](report)


def _text(report: Report) -> str:
    """A column for each system, so that the intervals fit a terminal."""

    def cell(system: SystemReport, key: str) -> str:
        ends = " [{:.3f}, {:.3f}]".format(*system.intervals[key]) if key in system.intervals else ""
        return _number(system.scores[key], 4) + ends

    def gap(system: SystemReport, key: str) -> str:
        parts = [f"{system.differences[key]:+.4f}"] if key in system.differences else []
        if key in system.difference_intervals:
            parts.append("[{:+.3f}, {:+.3f}]".format(*system.difference_intervals[key]))
        if key in system.p_values:
            parts.append(f"p={system.p_values[key]:.3f}")
        return " ".join(parts)

    systems, first = report.systems, report.systems[0]
    rows = [["", *map(_name, systems)]]
    rows += [[key, *(cell(system, key) for system in systems)] for key in first.scores]
    rows += [[key, *(_number(s.diagnostics[key], 2) for s in systems)] for key in first.diagnostics]
    notes = _notes(report, "[ ]: 95% bootstrap interval.", "p: paired randomization test against")
    tables = [aligned(rows)]
    if others := [system for system in systems[1:] if system.p_values]:
        rows = [["", *(f"{_name(system)} - {_name(first)}" for system in others)]]
        rows += [[key, *(gap(system, key) for system in others)] for key in first.scores]
        tables.append(aligned(rows))
    return "\n\n".join([*tables, "\n".join(notes)])


def _markdown(report: Report) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    heading, *rows = [list(map(escaped, row)) for row in _paper_rows(report)]
    rule = ["---", *["---:"] * (len(heading) - 1)]
    lines = [f"| {' | '.join(row)} |" for row in (heading, rule, *rows)]
    return "\n".join([*lines, "", *map(escaped, _paper_notes(report))])


def _latex(report: Report) -> str:
    cells = _paper_rows(report)
    heading, *rows = [" & ".join(x.translate(_LATEX) for x in row) + r" \\" for row in cells]
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    table = [begin, r"\hline", heading, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([*table, *(f"% {note}" for note in _paper_notes(report))])


def _paper_rows(report: Report) -> list[list[str]]:
    """A row for each system, as papers print them."""

    def margin(interval: tuple[float, float] | None) -> str:
        return f" ± {(interval[1] - interval[0]) / 2:.3f}" if interval else ""

    def cell(system: SystemReport, key: str) -> str:
        star = "*" * (system.p_values.get(key, 1) < _LEVEL)
        return _number(system.scores[key], 3) + margin(system.intervals.get(key)) + star

    def gap(system: SystemReport, key: str) -> str:
        return f"{system.differences[key]:+.3f}" + margin(system.difference_intervals.get(key))

    first, gaps = report.systems[0], []
    rows = [["System", *first.scores, *first.diagnostics]]
    for system in report.systems:
        facts = [_number(system.diagnostics[key], 2) for key in first.diagnostics]
        rows.append([_name(system), *(cell(system, key) for key in first.scores), *facts])
        if system.differences:
            name, blanks = f"{_name(system)} - {_name(first)}", [""] * len(facts)
            gaps.append([name, *(gap(system, key) for key in first.scores), *blanks])
    return rows + gaps


def _paper_notes(report: Report) -> list[str]:
    test = f"*: p < {_LEVEL} in a paired randomization test against"
    return _notes(report, "±: half the width of the 95% bootstrap interval.", test)


def _notes(report: Report, interval: str, test: str) -> list[str]:
    first = report.systems[0]
    notes = [interval] if first.intervals else []
    if report.systems[-1].p_values:
        count = len(report.systems) - 1
        correction = f", with Holm's correction for {count} systems" if count > 1 else ""
        notes.append(f"{test} {_name(first)}{correction}.")
    return [*notes, report.signature]


def _name(system: SystemReport) -> str:
    return "".join(x if x.isprintable() else " " for x in system.name)


def _number(value: float, places: int) -> str:
    return str(value) if isinstance(value, int) else f"{value:.{places}f}"
