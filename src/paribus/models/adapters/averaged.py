"""A list of fitted models, such as one from each fold, as the one model that averages them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from paribus.errors import InputError
from paribus.models.adapters.base import Adapter, Calling
from paribus.models.model import as_numbers, ask


@dataclass(eq=False)
class AveragedModels:
    models: list[Any]
    callings: list[Calling]

    def __post_init__(self) -> None:
        joint_calling(self.callings)


class Averaged(Adapter):
    def calling(self) -> Calling | None:
        return joint_calling(self.fitted.callings)

    def marks_of_fit(self) -> list[object] | None:
        return []


def joint_calling(callings: Sequence[Calling]) -> Calling:
    """A model that does not name its classes has them in sorted order."""
    named = {tuple(each.classes) for each in callings if each.classes}
    if any(each.classes is None for each in callings):
        named |= {tuple(sorted(classes)) for classes in named}
    kinds = {each.gives_probabilities for each in callings}
    if len(named) > 1 or len(kinds) > 1 or any(each.gives_labels for each in callings):
        raise InputError(
            "The models in a list are averaged, so all must be regressions, or all must give "
            "probabilities for the same classes. Pass a predict_function that combines them."
        )
    task = next((each.task for each in callings if each.task), None)
    return Calling(_mean, task, next(iter(named), None), kinds.pop())


def _mean(averaged: AveragedModels, rows: Any) -> Any:
    pairs = zip(averaged.callings, averaged.models, strict=True)
    answers = [as_numbers(ask(calling.predict, model, rows)) for calling, model in pairs]
    # Of two classes, a bare booster gives only the second's probability.
    width = min(answer.shape[1] for answer in answers)
    if any(answer.shape[1] > max(2, width) for answer in answers):
        raise InputError("The models in the list give probabilities for different classes.")
    return sum(answer[:, -width:] for answer in answers) / len(answers)
