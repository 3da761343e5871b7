"""pycocoevalcap, called as a black box, and seeded captions to call it with.

`python -m tests.scoring.oracle` rewrites the stored values. It needs Java.
"""

import json
import random
import subprocess
import sys
from pathlib import Path

STORED = Path(__file__).with_name("stored_scores.json")
ROOT = Path(__file__).parents[2]

# Each slot holds meanings, and each meaning several wordings: stems, synonyms and paraphrases.
_SLOTS = [
    "a|the|one, two|a couple of|a pair of, several|a number of|a group of|many, some|a few",
    "large|big|huge, small|little|tiny, black-and-white|black and white, old|elderly, young, red",
    "man|men|guy|person, woman|women|lady, child|children|kid|kids, dog|dogs|puppy|dog's owner, "
    "car|cars|automobile, plane|airplane|aircraft, goose|geese, bus|buses, people|persons",
    "is sitting|sits|seated|sat, running|runs|ran, looks|is looking|looking, stands|standing, "
    "flies|flying, isn't moving|doesn't move, are eating|eats|ate, lying|lies|laying",
    "on|on top of|upon, next to|near|close to|beside, in front of|before, in|inside of|within, "
    "in the middle of|at the center of|in the centre of",
    "a street|the road|a roadway, a sofa|the couch, a table|tables, the ocean|the sea, "
    "a TV|a television set, a U.S. flag|an American flag, St. Louis|the city, a field|the grass",
    "at night|during the night, at 3:30pm|at 3 o'clock, (in the 1950's)|long ago, as well|too, "
    "with 1 1/2 pizzas|with 1,000 slices, w/ a café|and/or a cafe, for $5.00|for 50% off",
]
_MEANINGS = [[meaning.split("|") for meaning in slot.split(", ")] for slot in _SLOTS]


def captions_of_a_picture(rng, count):
    scene = [rng.choice(slot) for slot in _MEANINGS]
    captions = []
    for _ in range(count):
        parts = [
            rng.choice(meaning if rng.random() < 0.6 else rng.choice(slot))
            for meaning, slot in zip(scene, _MEANINGS, strict=True)
        ]
        if rng.random() < 0.7:
            parts.pop()
        text = " ".join(parts)
        captions.append(text[0].upper() + text[1:] + rng.choice([".", ".", "", " .", "!"]))
    return captions


def awkward_set(seed, size):
    """References, and candidates of which some are long, looping, shuffled, copied or empty."""
    rng = random.Random(seed)
    references, candidates = [], []
    for number in range(size):
        first, *others = captions_of_a_picture(rng, rng.randint(2, 6))
        odd = [
            " ".join(captions_of_a_picture(rng, 12)),
            " ".join([first] * 4),
            " ".join(rng.sample(first.split(), len(first.split()))),
            others[-1],
            rng.choice(["", "...", "a", "一只猫", "<unk> a-b-c-d st."]),
        ]
        references.append(others)
        candidates.append(odd[number % 10] if number % 10 < len(odd) else first)
    return references, candidates


def run(references, candidates):
    """Tokens and scores. In a process of its own, because pycocoevalcap hangs on any error."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.scoring.oracle", "-"],
        input=json.dumps([references, candidates]),
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=1200,
        check=True,
    )
    return json.loads(done.stdout.splitlines()[-1])


def _evaluate(references, candidates):
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    def tokenized(groups):
        return PTBTokenizer().tokenize(
            {at: [{"caption": text} for text in group] for at, group in enumerate(groups)}
        )

    theirs, ours = tokenized(references), tokenized([text] for text in candidates)
    bleu = zip(*Bleu(4).compute_score(theirs, ours), strict=True)
    results = {f"Bleu_{n}": result for n, result in enumerate(bleu, 1)}
    for key, metric in {"METEOR": Meteor, "ROUGE_L": Rouge, "CIDEr": Cider}.items():
        results[key] = metric().compute_score(theirs, ours)
    return {
        "references": list(theirs.values()),
        "candidates": [text for [text] in ours.values()],
        "scores": {key: float(corpus) for key, (corpus, _) in results.items()},
        "per_picture": {key: list(map(float, each)) for key, (_, each) in results.items()},
    }


if __name__ == "__main__":
    if sys.argv[1:] == ["-"]:
        print(json.dumps(_evaluate(*json.load(sys.stdin))))
    else:
        result = run(*awkward_set(seed=0, size=60))
        STORED.write_text(
            json.dumps({key: result[key] for key in ("scores", "per_picture")}) + "\n"
        )
