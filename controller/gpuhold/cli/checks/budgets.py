"""The doctor's check of budgets that cap less than they seem to."""

from collections.abc import Collection, Iterable, Iterator

from gpuhold.api import kinds, names
from gpuhold.api.catalog import Budget, Namespace
from gpuhold.cli.checks.findings import RUN_CATALOG, Finding, Level, Problem, findings_of
from gpuhold.cli.output import plural, some
from gpuhold.cli.session import Session
from gpuhold.rules.cache.view import View


async def check_budgets(session: Session, view: View) -> list[Finding]:
    budgets = list((await session.view([kinds.BUDGET])).budgets.values())
    namespaces = list((await session.view([kinds.NAMESPACE])).namespaces.values())
    problems = budget_problems(budgets, namespaces, view.classes)
    return findings_of("budgets", problems, f"{plural(len(budgets), 'budget')}; none lacks a namespace or a class")


def budget_problems(
    budgets: Iterable[Budget], namespaces: Collection[Namespace], classes: Collection[str]
) -> Iterator[Problem]:
    unselective, unknown = [], []
    for budget in sorted(budgets, key=lambda each: each.name):
        if not any(budget.selector.admits(namespace.labels) for namespace in namespaces):
            unselective.append(budget.name)
        unknown += [(budget.name, key) for key in sorted(budget.limits) if key != names.TOTAL and key not in classes]
    if unselective:
        fix = (
            "create or label the namespaces that each is meant for, or correct its namespaces or namespace_selector "
            f"in catalog_budgets and {RUN_CATALOG}"
        )
        message = f"selects no namespace, so it caps nothing: {some(unselective)}"
        yield Problem(Level.WARNING, message, fix, tuple(unselective))
    if unknown:
        message = f"a limit names no class, so it caps nothing: {some(f'{key} in {name}' for name, key in unknown)}"
        fix = f"change it in catalog_budgets to one of {some([*classes, names.TOTAL])}, and {RUN_CATALOG}"
        yield Problem(Level.WARNING, message, fix, tuple(dict.fromkeys(name for name, _ in unknown)))
