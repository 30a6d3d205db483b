"""Figures are printed as they come, and the targets together at the end."""

import operator

_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "below": operator.lt}


class Report:
    def __init__(self) -> None:
        self._targets: list[tuple[str, str, str, str]] = []
        self.missed = 0

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def figure(self, name: str, text: str) -> None:
        print(f"  {name:<28}{text}", flush=True)

    def target(self, name: str, value: float, comparison: str, limit: float, unit: str) -> None:
        holds = _COMPARISONS[comparison](value, limit)
        self.missed += not holds
        self._targets.append(
            (name, f"{value:.4g}{unit}", f"{comparison} {limit:.4g}{unit}", "holds" if holds else "MISSED")
        )

    def conclude(self) -> None:
        self.heading("Targets")
        for name, value, limit, verdict in self._targets:
            print(f"  {name:<56}{value:>10}   {limit:<20}{verdict}")
