"""A score report as a table."""

from captioner.scoring.report import Report


def score_table(report: Report) -> str:
    """One row for each metric and one column for each system, then the signature."""
    rows = [["", *(system.name for system in report.systems)]]
    for key in report.systems[0].scores:
        rows.append([key, *(f"{system.scores[key]:.4f}" for system in report.systems)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", report.signature])
