"""gpu_serial and gpu_max_fail_percentage, as a play's keywords take them."""

from __future__ import annotations

import re

from ansible.errors import AnsibleActionFail


def serial(given: object) -> list[str]:
    """Checked here, because Ansible takes a negative size for all the hosts at once, and 0% for one."""
    text = ",".join(map(str, given)) if isinstance(given, list) else str("" if given is None else given)
    sizes = re.sub(r"\s+%", "%", text).strip(" []").replace(",", " ").split()
    if not all(re.fullmatch(r"[0-9]+|([1-9][0-9]?|100)%", size) for size in sizes):
        raise AnsibleActionFail(
            f"gpu_serial is {given}. Give a number of hosts, a whole percentage, or a list of them such as 1,5,25%."
        )
    return sizes or ["0"]


def fail_percentage(given: object) -> float:
    text = str("" if given is None else given).strip().removesuffix("%").strip() or "100"
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text) or float(text) > 100:
        raise AnsibleActionFail(f"gpu_max_fail_percentage is {given}. Give a number from 0 to 100.")
    return float(text)
