"""Offline accuracy, as `evaluate --json` gives it, for showing beside the search outcome."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from harness.errors import InputError
from harness.report.tables import Table, figure

EVALUATION_FORMAT = 1
Share = Annotated[float, Field(ge=0, le=1)] | None


class Accuracy(BaseModel):
    model: str
    status: str = "ok"
    top1: Share = None
    top5: Share = None
    pairwise_accuracy: Share = None
    kendall_tau: float | None = None
    programs_per_second: float | None = None


class _Evaluation(BaseModel):
    format: int = Field(le=EVALUATION_FORMAT)
    models: list[Accuracy]


def read_evaluation(path: Path) -> list[Accuracy]:
    try:
        return _Evaluation.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf")).models
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(f"{path} is not an evaluation that this release reads: {place}: {first['msg']}") from None


def evaluation_table(accuracies: list[Accuracy]) -> Table | None:
    rows = [
        [a.model, a.status, *map(figure, (a.top1, a.top5, a.pairwise_accuracy, a.kendall_tau, a.programs_per_second))]
        for a in accuracies
    ]
    columns = ["Model", "Status", "Top-1", "Top-5", "Pairwise accuracy", "Kendall's tau", "Programs a second"]
    return Table("Offline accuracy", columns, rows, text_columns=2) if rows else None
