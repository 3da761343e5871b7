"""What `captioner explain` does."""

from pathlib import Path
from typing import Any

from captioner.captioning.explanation import Explanation, explain


def explain_file(image: Path, output: Path | None, **options: Any) -> Explanation:
    if not output:
        return explain(image, **options)
    from captioner.outputs.explanation_figure import check_figure, draw_explanation  # matplotlib

    check_figure(output)
    draw_explanation(result := explain(image, **options), output)
    return result
