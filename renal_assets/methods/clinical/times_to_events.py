"""The study's times to events: those that it declares, and the kidney endpoint."""

from dataclasses import replace

from renal_assets.methods.clinical.patients import StainCohort
from renal_assets.statistics.variables import Survival
from renal_assets.study.analysis_settings import Statistics, TimeToEvent
from renal_assets.study.clinical.follow_up import DEATHS
from renal_assets.study.clinical.records import ENDINGS, ENDPOINT

_CENSORED = {"censored", "censor", "none", "no", "0", "alive", "event-free", "event free"}
_LOST = {"lost", "lost to follow-up", "lost to follow up", "withdrawn", "moved", "transferred"}


def declared_events(cohort: StainCohort, settings: Statistics) -> list[TimeToEvent]:
    """The endpoint may be declared too, to give its horizon."""
    time, event = ENDPOINT
    found = [
        own.model_copy(update={"level": own.level or ENDINGS[1]}) if own.event == event else own
        for own in settings.survival
    ]
    if event in cohort.columns and all(own.event != event for own in found):
        found.insert(0, TimeToEvent(time=time, event=event, level=ENDINGS[1]))
    return found


def survival_of(cohort: StainCohort, declared: TimeToEvent) -> Survival:
    """Unless declared, any level competes that is neither the event nor a word for censoring."""
    time, event = cohort.variable(declared.time), cohort.variable(declared.event)
    level, others = event.positive_level(declared.level), list[str | None]()
    if time.kind != "continuous" and not all(level.isdigit() for level in time.levels):
        time = replace(time, blocked=time.blocked or "A time to an event must be a number.")
    if declared.competing is not None:
        others = [event.positive_level(typed) for typed in declared.competing]
    elif len(event.levels) > 2:
        is_plain = any(own.casefold() in _CENSORED for own in event.levels)
        others = [
            own
            for own in event.levels
            if own.casefold() in DEATHS or (is_plain and own.casefold() not in _CENSORED | _LOST)
        ]
    if level is None or None in others:
        fix = f"Give the level that is the event in study.toml: one of {', '.join(event.levels)}."
        event = replace(event, blocked=event.blocked or fix)
    competing = tuple(own for own in others if own and own != level)
    return Survival(time, event, level or "", competing, declared.horizon)
