"""The fleet's reliability over a period. docs/history.md defines each measure."""

from kernwatch.history.report.measures import FleetReport, fleet_report

__all__ = ["FleetReport", "fleet_report"]
