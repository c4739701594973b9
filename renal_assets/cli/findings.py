"""The clinical side of a study, in the terminal."""

from pathlib import Path

from renal_assets.cli.terminal import say, say_some, show_table
from renal_assets.methods.clinical.outputs import VARIABLES
from renal_assets.methods.clinical.records import clinical_summary
from renal_assets.results.query import query
from renal_assets.steps.state import StudyState

_MAX_IDS = 10


def show_clinical(state: StudyState, list_variables: bool) -> None:
    summary = clinical_summary(state)
    if summary.n_patients:
        if list_variables:
            columns = list(VARIABLES.columns)
            show_table(columns, (list(map(row.get, columns)) for row in summary.variables))
        say(f"Clinical data: {summary.n_patients} patients.")
        unmatched = {"The patient has no slide.": summary.without_slides}
        for patient, reason in summary.left_out.items():
            unmatched.setdefault(reason, []).append(patient)
        for reason, patients in unmatched.items():
            more = len(patients) - _MAX_IDS
            rest = f" and {more} more, in the table cohort" if more > 0 else ""
            if patients:
                say(
                    f"Not in the statistics: {', '.join(patients[:_MAX_IDS])}{rest}. {reason}",
                    "yellow",
                )
    say_some(summary.problems, "red")
    say_some(summary.notices, "yellow")


def show_findings(root: Path) -> None:
    say("Associations that survive Bonferroni's correction, per standard deviation of the score:")
    show_table(
        *query(
            root,
            "SELECT feature, variable, n, round(estimate * score_sd, 1) AS change, "
            "format('{:.1f} to {:.1f}', ci_low * score_sd, ci_high * score_sd) AS interval, "
            "format('{:.1g}', p_bonferroni) AS p_bonferroni FROM associations "
            "WHERE test = 'linear' AND p_bonferroni < 0.05 AND feature NOT LIKE 'poly%' "
            "ORDER BY method DESC, feature",
        )
    )
    say("Cross-validated prediction:")
    show_table(
        *query(
            root,
            "SELECT outcome, feature_set, n, round(auc, 2) AS auc, "
            "format('{:.2f} to {:.2f}', ci_low, ci_high) AS interval "
            "FROM prediction_metrics WHERE auc IS NOT NULL",
        )
    )
