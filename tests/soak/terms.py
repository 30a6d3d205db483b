"""What the stored objects say of ends and of budgets' terms, without the product's code."""

from datetime import UTC, datetime, timedelta

from soak import facts

NEVER = datetime(9000, 1, 1, tzinfo=UTC)


def moment(text):
    return datetime.fromisoformat(text) if text else NEVER


def after(start, duration):
    """The soak writes every duration in seconds."""
    return start.replace(microsecond=0) + timedelta(seconds=int(duration[:-1])) if duration else NEVER


def status_time(found, field):
    return moment(found.get("status", {}).get(field))


def wanted_end(order, start):
    return min(moment(order["spec"].get("endAt")), after(start, order["spec"].get("duration")))


def budgets_over(objects, namespace):
    budgets = (found for (kind, _), found in objects.items() if kind == "GPUBudget")
    return [each for each in budgets if namespace in facts.covered(objects, each)]


def latest_end(objects, order, start):
    """That its budgets allow."""
    budgets = budgets_over(objects, order["metadata"]["namespace"])
    return min((after(start, each["spec"].get("maxDuration")) for each in budgets), default=NEVER)


def end_of_order(objects, order, start):
    wanted = wanted_end(order, start)
    return latest_end(objects, order, start) if wanted == NEVER else wanted


def says_exhausted(objects, budget, namespace):
    if budget["spec"].get("scope") != "PerNamespace":
        return bool(budget.get("status", {}).get("exhausted"))
    shown = objects.get(("GPUAccount", f"{namespace}/gpuhold"), {}).get("status", {}).get("budgets", [])
    return any(each["name"] == budget["metadata"]["name"] and each.get("exhausted") for each in shown)


def stopping_budgets(objects, namespace):
    """`timed.money` checks what they say of their hours."""
    return [
        each
        for each in budgets_over(objects, namespace)
        if each["spec"].get("suspended") or ("gpuHours" in each["spec"] and says_exhausted(objects, each, namespace))
    ]
