"""A Workflow as the plan from which its runs start."""

from fissile.model.plans import WorkflowPlan
from fissile.model.resources.durations import parse_duration
from fissile.model.resources.workflow import HistoryRetention, Workflow
from fissile.model.targets import target_of


def workflow_plan_of(workflow: Workflow) -> WorkflowPlan:
    spec = workflow.spec
    retention = spec.history_retention or HistoryRetention()
    return WorkflowPlan(
        namespace=workflow.namespace,
        name=workflow.name,
        function=spec.function and target_of(workflow.namespace, spec.function),
        graph="" if spec.function else spec.model_dump_json(by_alias=True, exclude_none=True),
        timeout=spec.timeout_seconds,
        max_count=retention.max_count or 0,
        max_age=parse_duration(retention.max_age or "0"),
    )
