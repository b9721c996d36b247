"""The decoders by name. Each is a source of evidence, perhaps a chain over time, perhaps steps."""

import dataclasses
from typing import Literal


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a decoder is put together.

    Attributes:
      source: a name in `sources.SOURCES`.
      chain: the states of a hidden Markov model: classes, or pairs of step and class.
      steps: whether it uses reported process steps.
      paper: the 2021 paper's plain form: validation data alone, nothing tuned, steps trusted.
    """

    source: str
    chain: Literal["classes", "pairs"] | None = None
    steps: bool = False
    paper: bool = False


def _with_and_without_steps(name: str, recipe: Recipe, source: str = "") -> dict[str, Recipe]:
    with_steps = dataclasses.replace(recipe, source=source or recipe.source, steps=True)
    return {name: recipe, f"{name}+steps": with_steps}


# Among equally good decoders the earlier one becomes the default.
DECODERS: dict[str, Recipe] = {
    **_with_and_without_steps("softmax", Recipe("softmax")),
    **_with_and_without_steps("gdap", Recipe("gdap")),
    "nn": Recipe("nearest"),
    **_with_and_without_steps("nethmm", Recipe("network", "classes")),
    **_with_and_without_steps("joint", Recipe("network", "pairs")),
    **_with_and_without_steps("qda", Recipe("gaussians")),
    **_with_and_without_steps("hmm", Recipe("gaussians", "classes")),
    **_with_and_without_steps("rf", Recipe("forest"), "step_forest"),
    **_with_and_without_steps("qda-paper", Recipe("paper_gaussians", paper=True)),
    **_with_and_without_steps("hmm-paper", Recipe("paper_gaussians", "classes", paper=True)),
    **_with_and_without_steps("rf-paper", Recipe("paper_forest", paper=True), "paper_step_forest"),
}
