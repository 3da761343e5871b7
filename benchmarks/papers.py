"""Trains the six captioners alike on Flickr8k, and measures them and the papers' claims."""

import argparse
from pathlib import Path

from captioner import CaptionOptions, Report, evaluate, train
from captioner.data.model_file import ModelFile
from captioner.evaluation.captions import Decoding
from captioner.evaluation.items import DataSource
from captioner.evaluation.split import load_split
from captioner.runtime.options import RuntimeOptions
from captioner.scoring.report import SystemReport, score_captions
from captioner.training.recipe import ModelRecipe, Recipe
from captioner.training.stages import CrossEntropyStage

ARCHS = ("mrnn", "show-tell", "soft", "hard", "spatial", "adaptive")
PUBLISHED = {"mrnn": ("0.160", ""), "soft": ("0.195", "0.189"), "hard": ("0.213", "0.203")}
RECIPE = Recipe(
    model=ModelRecipe(hidden=512, embedding=256, attention=128, dropout=0.3),
    stages=(
        CrossEntropyStage(
            epochs=5, batch_size=128, learning_rate=2e-3, weight_decay=0.1, pooled_noise=0.8
        ),
    ),
)
ENSEMBLE = ("adaptive", "hard", "show-tell")  # an LSTM from each of three papers
GALLERY = 100


def show(heading: list[str], rows: list[list[str]]) -> None:
    for row in (heading, ["---", *["---:"] * (len(heading) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def cell(system: SystemReport, key: str) -> str:
    low, high = system.intervals[key]
    return f"{system.scores[key]:.3f} ± {(high - low) / 2:.3f}"


def show_comparison(title: str, report: Report) -> None:
    """Each system after the first is tested against it."""
    rows = [
        [
            x.name,
            *(cell(x, key) for key in ("Bleu_4", "CIDEr")),
            *(f"{x.p_values[key]:.3f}" if x.p_values else "" for key in ("Bleu_4", "CIDEr")),
            f"{x.diagnostics['length']:.1f}",
        ]
        for x in report.systems
    ]
    show([title, "BLEU-4", "CIDEr", "p, BLEU-4", "p, CIDEr", "Words"], rows)


def show_captioning(data: Path, runs: dict[str, Path]) -> None:
    systems = {arch: evaluate(data, run).report.systems[0] for arch, run in runs.items()}
    rows = [
        [
            f"`{arch}`",
            *(cell(x, key) for key in ("Bleu_4", "METEOR", "CIDEr")),
            f"{x.scores['perplexity']:.1f}",
            f"{x.scores['novel']:.0%}",
            *PUBLISHED.get(arch, ("", "")),
        ]
        for arch, x in systems.items()
    ]
    heading = ["Model", "BLEU-4", "METEOR", "CIDEr", "Perplexity", "Novel"]
    show([*heading, "Paper's BLEU-4", "Paper's METEOR"], rows)

    models = {arch: ModelFile.load(run) for arch, run in runs.items()}
    captions = {f"`{arch}`": system.captions for arch, system in systems.items()}

    def write(archs: list[str], beam_size: int) -> list[str]:
        members = [models[arch] for arch in archs]
        split = load_split(DataSource(data), members, RuntimeOptions())
        return Decoding(members, split).write(CaptionOptions(beam_size))

    entries = load_split(DataSource(data), [], RuntimeOptions()).entries

    def compare(title: str, written: dict) -> None:
        show_comparison(title, score_captions(entries, written, metrics="bleu,cider"))

    compare(
        "Model", {name: x for name, x in captions.items() if name in ("`spatial`", "`adaptive`")}
    )
    for arch in ("show-tell", "adaptive"):
        beams = {"1": write([arch], 1), "3": systems[arch].captions, "20": write([arch], 20)}
        compare(f"Beam, `{arch}`", beams)
    members = {f"`{arch}`": captions[f"`{arch}`"] for arch in ENSEMBLE}
    compare("Model", {"the three together": write(list(ENSEMBLE), 3), **members})


def show_retrieval(data: Path, runs: dict[str, Path]) -> None:
    rows = []
    for arch, run in runs.items():
        scores = evaluate(data, run, task="retrieval", limit=GALLERY).report.systems[0].scores
        rows.append([f"`{arch}`"])
        for direction in ("image_to_text", "text_to_image"):
            rows[-1].append(" / ".join(f"{scores[f'{direction}_R@{k}']:.2f}" for k in (1, 5, 10)))
    show([f"Among {GALLERY} pictures", "Image to text R@1 / 5 / 10", "Text to image"], rows)


def show_localization(data: Path, instances: Path, runs: dict[str, Path]) -> None:
    rows = []
    for arch in [arch for arch in runs if arch not in ("mrnn", "show-tell")]:
        [x] = evaluate(data, runs[arch], task="grounding", instances=instances).report.systems
        figures = (cell(x, key) for key in ("localization", "central_box", "gain"))
        rows.append([f"`{arch}`", str(x.scores["mentions"]), *figures])
    show(["Model", "Mentions", "Attention's IoU", "Central box", "Gain"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flickr8k", type=Path, help="dataset_flickr8k.json")
    parser.add_argument("--out", type=Path, required=True, help="a folder for the six runs")
    parser.add_argument("--trained", action="store_true", help="only measure the runs in --out")
    parser.add_argument(
        "--localize", type=Path, nargs=2, metavar=("CAPTIONS", "INSTANCES"), help="of COCO photos"
    )
    arguments = parser.parse_args()
    runs = {arch: arguments.out / arch for arch in ARCHS}
    for arch in () if arguments.trained else ARCHS:
        train(arguments.flickr8k, runs[arch], arch=arch, recipe=RECIPE)
    show_captioning(arguments.flickr8k, runs)
    if arguments.localize:
        show_localization(*arguments.localize, runs)
    show_retrieval(arguments.flickr8k, runs)


if __name__ == "__main__":
    main()
