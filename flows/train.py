"""The flow that trains a model."""

from prefect import flow
from prefect.runtime import flow_run

from fpcore.core.options import TrainingConfig
from fpcore.model_training.pipeline import assemble_train_set, ingest_all
from fpcore.models.registry import ModelCard
from tasks.cluster import Backend
from tasks.runtime.services import get_run_url, run_listener
from tasks.stages import PrefectRunner


@flow(name="train-model", flow_run_name="{recipe.name}")
def train_model(urls: list[str], recipe: TrainingConfig, backend: Backend) -> ModelCard:
    from fpcore.model_training import training  # scikit-learn is slow to import

    if (listener := run_listener.get()) and (url := get_run_url(flow_run.id)):
        listener(url)
    run = PrefectRunner(backend.create_context())
    return run(training.train_model, assemble_train_set(ingest_all(urls, run), recipe, run), recipe)
