"""The decoders by name."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from lara_jax.decoders.chains import Chain, class_chain, pair_chain
from lara_jax.decoders.classifiers import QDA, Classifier, Forest
from lara_jax.decoders.emissions import DAP, GDAP, Emission, Nearest, NetworkView
from lara_jax.decoders.process import Process


class Fitted(NamedTuple):
    """A classifier to fit, and the name that it is stored under."""

    name: str
    kind: type[Classifier]
    paper: bool = False
    on_steps: bool = False


@dataclasses.dataclass(frozen=True)
class Design:
    """How a decoder is put together.

    Attributes:
      durations: whether the windows' probabilities are then made into whole segments.
      head: the network's head that it needs, if any.
      twin: if it uses reported steps, the name of the decoder that does not.
      stepped: the classifier that takes the step itself, if there is one.
      paper: the 2021 paper's plain form: validation data alone, nothing tuned, steps trusted.
    """

    emission: type[Emission] | Fitted
    chain: Callable[[Process], Chain] | None = None
    durations: bool = False
    head: str | None = None
    twin: str | None = None
    stepped: Fitted | None = None
    paper: bool = False

    @property
    def classifiers(self) -> list[Fitted]:
        return [part for part in (self.emission, self.stepped) if isinstance(part, Fitted)]


def _twins(name: str, design: Design, stepped: Fitted | None = None) -> dict[str, Design]:
    return {name: design, f"{name}+steps": dataclasses.replace(design, twin=name, stepped=stepped)}


_QDA, _PAPER_QDA = Fitted("gaussians", QDA), Fitted("paper_gaussians", QDA, paper=True)

# Among equally good decoders the earlier one becomes the default.
DESIGNS: dict[str, Design] = {
    **_twins("softmax", Design(NetworkView, head="classes")),
    **_twins("gdap", Design(GDAP, head="attributes")),
    **_twins("dap", Design(DAP, head="attributes")),
    "nn": Design(Nearest, head="attributes"),
    **_twins("durations", Design(NetworkView, durations=True)),
    **_twins("nethmm", Design(NetworkView, class_chain)),
    **_twins("joint", Design(NetworkView, pair_chain)),
    **_twins("qda", Design(_QDA)),
    **_twins("hmm", Design(_QDA, class_chain)),
    **_twins("rf", Design(Fitted("forest", Forest)), Fitted("step_forest", Forest, on_steps=True)),
    **_twins(
        "qda-paper", Design(_PAPER_QDA, paper=True), Fitted("paper_step_gaussians", QDA, True, True)
    ),
    **_twins("hmm-paper", Design(_PAPER_QDA, class_chain, paper=True)),
    **_twins(
        "rf-paper",
        Design(Fitted("paper_forest", Forest, paper=True), paper=True),
        Fitted("paper_step_forest", Forest, paper=True, on_steps=True),
    ),
}
CLASSIFIERS = {part.name: part for design in DESIGNS.values() for part in design.classifiers}
