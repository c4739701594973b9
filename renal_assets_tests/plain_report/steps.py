"""The report without its figures, which take most of its time."""

from dataclasses import replace
from unittest import mock

from renal_assets.methods.report import steps as report


def without_figures(steps):
    step = report.METHOD.gathering[0](steps)
    undrawn = mock.patch("renal_assets.report.drawing.Figures.add", lambda *_: None)  # noqa: PT008
    return replace(step, run=undrawn(step.run))


METHOD = replace(report.METHOD, gathering=(without_figures,))
