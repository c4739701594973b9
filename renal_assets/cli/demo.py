"""`renal demo`."""

import shlex
from pathlib import Path

from renal_assets.api import open_study
from renal_assets.cli.run import show_run
from renal_assets.cli.terminal import say, show_table
from renal_assets.defs.workers import SLOW_IMPORTS, warm_up
from renal_assets.demo.study import PATIENTS, make_demo_study
from renal_assets.results.snapshot import literal

_FINDINGS = {
    "The visual words were found without labels. This is how each follows the planted scar:": (
        "SELECT feature, round(corr(score, scar), 2) AS correlation FROM scores JOIN PLANTED "
        "USING (patient_id) WHERE feature LIKE 'word%' GROUP BY feature ORDER BY feature"
    ),
    "Associations that survive Bonferroni's correction, per standard deviation of the score:": (
        "SELECT feature, variable, n, round(estimate * score_sd, 1) AS change, "
        "format('{:.1f} to {:.1f}', ci_low * score_sd, ci_high * score_sd) AS interval, "
        "format('{:.1g}', p_bonferroni) AS p_bonferroni FROM associations "
        "WHERE test = 'linear' AND p_bonferroni < 0.05 AND feature NOT LIKE 'poly%' "
        "ORDER BY method DESC, feature"
    ),
    "Cross-validated prediction:": (
        "SELECT outcome, feature_set, n, round(auc, 2) AS auc, "
        "format('{:.2f} to {:.2f}', ci_low, ci_high) AS interval "
        "FROM prediction_metrics WHERE auc IS NOT NULL"
    ),
}


def run_demo(root: Path) -> int:
    say(f"Drawing {PATIENTS} synthetic biopsies in {root}.")
    warm_up(*SLOW_IMPORTS, "timm")
    make_demo_study(root)
    if code := show_run((study := open_study(root)).run):
        return code
    say("\nPlanted in the synthetic patients: the more scar, the lower the eGFR.", "bold")
    for heading, sql in _FINDINGS.items():
        say(heading)
        show_table(*study.rows(sql.replace("PLANTED", literal(str(root / "planted.csv")))))
    say(f"Open the report: {root / 'results' / 'report' / 'index.html'}", "bold")
    say(f"The tables are in {root / 'results' / 'renal.duckdb'}.")
    say(f"See the pipeline with: renal ui {shlex.quote(str(root))}")
    return 0
