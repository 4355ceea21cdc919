"""Plan and process batches of lectures without a Prefect server."""

from fpcore import pipeline
from fpcore.config.settings import Settings
from fpcore.scheduling.batch_planner import BatchRequest, group_lectures, plan_batch


def run_batch(settings, context, request):
    """Run a batch as the flows do, without a server. Return the outcomes by source name."""
    jobs = plan_jobs(settings, context, request)
    return {group.job.main.name: pipeline.process_locally(group, context) for group in jobs}


def plan_jobs(settings, context, request):
    return group_lectures(plan_batch(settings, request, context.store), context).value.pending


def create_direct_request(sources, output_directory, render=True, **overrides):
    """Return the request of `clean`, or without `render` that of `detect`."""
    paths = list(map(str, sources))
    return BatchRequest(
        paths, overrides=overrides, direct_output=str(output_directory), render=render
    )


def run_direct_batch(sources, output_directory, context, **options):
    return run_batch(
        Settings(), context, create_direct_request(sources, output_directory, **options)
    )
