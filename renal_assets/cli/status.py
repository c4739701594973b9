"""`renal status`, and the summary after a run."""

from collections import Counter, defaultdict

from renal_assets.cli.terminal import say, say_some, show_table, some_of
from renal_assets.methods.clinical.outputs import ClinicalSummary
from renal_assets.pipeline.summary import Summary


def show_status(summary: Summary) -> None:
    columns = ["slide_id", "patient_id", "stain", "status", "n_tiles"]
    rows = ([*map(row.get, columns), row["why"] or row["flags"]] for row in summary.slides)
    show_table([*columns, "why"], rows)
    show_summary(summary, list_slides=False)
    for where, count in Counter(
        row["computed_on"] for row in summary.slides if row["computed_on"]
    ).items():
        say(f"{count} slides were computed on {where}.")
    say("A run would start with:" if summary.due else "A run would do nothing.")
    say_some([f"  {task}" for task in summary.due])


def show_summary(summary: Summary, list_slides: bool = True) -> None:
    if summary.is_synthetic:
        say("This study is synthetic: its slides and patients are generated.", "bold")
    say(f"Slides: {', '.join(f'{count} {status}' for status, count in summary.counts.items())}.")
    for status, style in (("failed", "red"), ("pending", "yellow")) if list_slides else ():
        by_cause = defaultdict(list)
        for row in (row for row in summary.slides if row["status"] == status):
            by_cause[row["why"]].append(row["slide_id"])
        say_some([f"{status}: {some_of(own)}: {why}" for why, own in by_cause.items()], style)
    for flag, slides in summary.flagged.items() if list_slides else ():
        say(f"flagged {flag}: {some_of(slides)}", "yellow")
    say_some(summary.notices, "yellow")
    _show_clinical(summary.clinical, list_variables=not list_slides)


def _show_clinical(clinical: ClinicalSummary, list_variables: bool) -> None:
    if clinical.n_patients:
        if list_variables and clinical.variables:
            show_table(list(clinical.variables[0]), [[*row.values()] for row in clinical.variables])
        say(f"Clinical data: {clinical.n_patients} patients.")
        unmatched = {"The patient has no slide.": clinical.without_slides}
        for patient, reason in clinical.left_out.items():
            unmatched.setdefault(reason, []).append(patient)
        for reason, patients in unmatched.items():
            if patients:
                say(f"Not in the statistics: {some_of(patients, 10)}. {reason}", "yellow")
    say_some(clinical.problems, "red")
    say_some(clinical.notices, "yellow")
