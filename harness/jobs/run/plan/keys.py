"""A cell's key: whatever can change its result, and nothing else."""

from harness.digests import digest
from harness.jobs.run.plan.groups import PlannedGroup
from harness.scoring.inspection import InspectedModel
from harness.sources import joined, module_source
from harness.suite import Suite
from harness.system.machine import library_versions

# What every cell runs, whatever its search.
_LOOP = ("harness.search.tuning", "cost_models.programs.batch")


def model_inputs(model: InspectedModel) -> dict[str, str]:
    return {
        "model source": model.source.digest,
        "model settings": model.settings_digest(),
        "views": model.view_source.digest,
        "weights": model.weights_digest(),
    }


def group_inputs(suite: Suite, group: PlannedGroup) -> dict[str, str]:
    place = group.record
    return {
        "budget": digest(suite.budget),
        "machine": digest(place.machine, place.hardware),
        "network": place.network_digest,
        "sketches": digest([(task.kind, task.nest, task.sketches, task.limits) for task in group.tasks]),
        "target": digest(place.device),
        "search source": digest(group.search_source.digest, module_source(_LOOP).digest),
        "measuring source": group.measuring_source.digest,
    }


def version_inputs(model: InspectedModel, group: PlannedGroup) -> dict[str, str]:
    """Only of the libraries that the cell's code imports."""
    source = joined([model.source, model.view_source, group.search_source, group.measuring_source])
    return {"versions": digest(library_versions(source.libraries, group.record.versions or {}))}
