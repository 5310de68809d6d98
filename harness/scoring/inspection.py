"""What importing a model tells. All of it runs in a worker."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from types import SimpleNamespace
from typing import Any

from cost_models import Context, CostModel, Device, Task
from cost_models.contract import seed_globals
from cost_models.errors import ModelError
from cost_models.models import MODELS
from cost_models.registry import Entry, canonical
from cost_models.resolve import SHIPPED, ResolvedModel, Resolver
from cost_models.views import VIEWS
from cost_models.weight_files import CARD, DamagedWeights
from harness.digests import digest
from harness.errors import InputError, summary
from harness.plugin_loading import views_read
from harness.sources import Source, joined, member_source
from harness.store.weights import TrainingCard, read_card


@dataclass(frozen=True)
class InspectedModel:
    """A model that is made of others reads, depends on and has seen whatever they do."""

    label: str
    resolved: ResolvedModel
    source: Source
    views: tuple[Entry, ...]
    """Those that it declares, and those that its source mentions."""
    view_source: Source
    is_costly: bool
    card: TrainingCard | None
    needs_training: bool
    can_train: bool
    """Whether it can be trained and then stored."""
    target_share: float
    unusable: str | None = None
    """Why its cells are not applicable."""
    caveat: str | None = None

    @property
    def weights_name(self) -> str | None:
        of_parts = [f"{own.label} {own.weights_name}" for own in self.resolved.with_parts() if own.weights_name]
        return self.resolved.weights_name or ", ".join(of_parts) or None

    @property
    def is_shipped(self) -> bool:
        return any((own.weights_name or "").lower() == SHIPPED for own in self.resolved.with_parts())

    def settings_digest(self) -> str:
        return digest(
            [
                (own.entry.name, {key: own.values[key] for key in own.values.keys() - own.parts.keys()})
                for own in self.resolved.with_parts()
            ]
        )

    def weights_digest(self) -> str:
        """The card is left out: it only describes the weights."""
        return digest(
            [
                (place, file.relative_to(own.weights).as_posix(), hashlib.sha256(file.read_bytes()).hexdigest())
                for place, own in enumerate(self.resolved.with_parts())
                if own.weights
                for file in sorted(own.weights.rglob("*"))
                if file.is_file() and file != own.weights / CARD
            ]
        )

    def import_code(self) -> None:
        for own in self.resolved.with_parts():
            MODELS.load(own.entry)
        for view in self.views:
            VIEWS.load(view)

    def create(self, context: Context) -> CostModel:
        self.import_code()
        seed_globals(context.seed)
        return self.resolved.create(context)


def _needs_training(model: ResolvedModel) -> bool:
    is_cold = not model.weights and MODELS.load(model.entry).fit is not CostModel.fit
    return is_cold and (not model.parts or any(map(_needs_training, model.parts.values())))


def inspect_model(
    resolver: Resolver, label: str | None, name: str, settings: Mapping[str, Any], weights: str | None
) -> InspectedModel:
    resolved = resolver.resolve(name, settings, weights)
    kind, everything = MODELS.load(resolved.entry), list(resolved.with_parts())
    source = joined(member_source(own.entry, MODELS.load(own.entry)) for own in everything)
    views = views_read(resolved.views, source, resolver.plugins)
    cards = [card for own in everything if own.weights and (card := read_card(own.weights))]
    return InspectedModel(
        label=label or resolved.label,
        resolved=resolved,
        source=source,
        views=tuple(views),
        view_source=joined(views.values()),
        is_costly=any(VIEWS.load(view).is_costly for view in views),
        card=reduce(lambda earlier, card: card.after(earlier), cards) if cards else None,
        needs_training=_needs_training(resolved),
        can_train=all(getattr(kind, method) is not getattr(CostModel, method) for method in ("fit", "save", "load")),
        target_share=kind.target_share,
    )


def try_weights(model: InspectedModel, device: Device) -> str | None:
    """Wrong weights are refused; for damaged ones, the damage is returned."""
    model.import_code()
    for own in (own for own in reversed(list(model.resolved.with_parts())) if own.weights):
        if MODELS.load(own.entry).load is CostModel.load:
            raise InputError(f"{own.entry.name} cannot load weights; remove the key")
        try:
            own.create(Context(seed=0, device=device, threads=1))
        except DamagedWeights as error:
            return str(error)
        except Exception as error:
            advice = ", or start cold with the weights none" * (own.weights_name == SHIPPED)
            raise InputError(f"{error}{advice}" if isinstance(error, ModelError) else summary(error)) from error
    return None


def caveat(model: InspectedModel, tasks: Sequence[Task]) -> str | None:
    """The first that the model or one of its parts has about these tasks."""
    model.import_code()
    kinds = [(MODELS.load(own.entry), own.values) for own in model.resolved.with_parts()]
    return next(
        (text for kind, values in kinds for task in tasks if (text := kind.caveat(SimpleNamespace(**values), task))),
        None,
    )


def skip_reason(model: InspectedModel, tasks: Sequence[Task], data: str) -> str | None:
    """Why the model does not apply to these tasks, which are from `data`."""
    model.import_code()
    known = {view.name for view in model.views}
    if unknown := [view for view in model.resolved.views if canonical(view) not in known]:
        return f"it reads {unknown[0]!r}, which is no known view; a view of your own needs its file as a plugin"
    for task in tasks:
        for own in model.resolved.with_parts():
            if reason := MODELS.load(own.entry).skip_reason(task):
                return f"it does not apply to {task.name}: {reason}"
        for view in model.resolved.views:
            if (reason := VIEWS[view].skip_reason(task)) and task.definition:
                return f"it reads {view}, which does not apply to {task.name}: {reason}"
            if reason:
                lacking = sum(not own.definition for own in tasks)
                some = f"{lacking} of the {len(tasks)} tasks of {data}, such as {task.name}, are"
                return (
                    f"it reads {view}, but {f'{data} holds' if lacking == len(tasks) else some} {task.origin} logs, "
                    f"which have only {' and '.join(task.views)}; the tree models and MLPs can read knobs, as in "
                    f"xgboost[knobs]{', or import the other logs by themselves' * (lacking < len(tasks))}"
                )
    return None
