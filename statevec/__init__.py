"""What each fine-tuning dataset does to a language model, and which datasets interfere."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that the command line starts at once and analysis never loads torch.
_PUBLIC = {
    "run": "sweep.running",
    "RunsFailed": "sweep.running",
    "doctor": "sweep.doctor",
    "InputError": "common.errors",
    "StatevecError": "common.errors",
    "load_results": "analysis.opening",
    "Results": "analysis.results",
    "AnalysisNote": "common.notes",
    "states": "analysis.effects",
    "effects": "analysis.effects",
    "interactions": "analysis.effects",
    "persistent": "analysis.effects",
    "order": "analysis.orders",
    "compare": "analysis.compare",
    "predict": "analysis.forecasting.predict",
    "forecast_errors": "analysis.forecasting.predict",
    "recommend": "analysis.decision.recommend",
    "decide": "analysis.decision.decide",
    "Decision": "analysis.decision.value",
    "suggest": "analysis.search.suggest",
    "power": "analysis.power",
    "import_scores": "results.importers.harness",
    "decodability": "analysis.decodability",
    "answers": "analysis.answers",
    "render_report": "report.page",
    "dataset_card": "report.card",
    "grade": "grading.checks",
    "Subject": "probes.custom",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'statevec' has no attribute {name!r}")
    return getattr(import_module(f"statevec.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return __all__
