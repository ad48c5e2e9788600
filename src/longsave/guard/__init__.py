"""Catching a change that would break players' saves, before it ships: `freeze` each release, and `check`."""

from longsave.guard.checking import check
from longsave.guard.history import freeze
from longsave.guard.report import Finding, ReleaseReport, Report

__all__ = ["Finding", "ReleaseReport", "Report", "check", "freeze"]
