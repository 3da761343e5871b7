"""A committee's members, which are trained one by one and then joined into one model file."""

from collections.abc import Sequence

from msgspec.structs import replace

from captioner.data.model_file import ModelFile
from captioner.training.recipe import Recipe


def member_recipes(recipe: Recipe) -> list[Recipe]:
    alone = replace(recipe.model, members=1)
    return [replace(recipe, model=alone, seed=recipe.seed + n) for n in range(recipe.model.members)]


def joined(members: Sequence[ModelFile]) -> ModelFile:
    """The members have learnt from the same data, so they differ only in their networks."""
    first = members[0]
    header = replace(first.header, settings=first.header.settings | {"members": len(members)})
    model = ModelFile(
        header, {k: v for k, v in first.tensors.items() if not k.startswith("network.")}
    )
    for place, member in enumerate(members):
        model = model.with_part(f"network.seats.{place}", member.part("network"))
    return model
