"""`renal demo`."""

import shlex
from pathlib import Path

from renal_assets.cli.findings import show_findings
from renal_assets.cli.run import run_study
from renal_assets.cli.terminal import say, show_table
from renal_assets.demo.study import PATIENTS, make_demo_study
from renal_assets.results.query import query
from renal_assets.results.snapshot import literal
from renal_assets.study.folder import Study


def run_demo(root: Path) -> int:
    say(f"Drawing {PATIENTS} synthetic biopsies in {root}.")
    make_demo_study(root)
    if code := run_study(Study.open(root)):
        return code
    say("\nPlanted in the synthetic patients: the more scar, the lower the eGFR.", "bold")
    say("The visual words were found without labels. This is how each follows the planted scar:")
    show_table(
        *query(
            root,
            "SELECT feature, round(corr(score, scar), 2) AS correlation FROM scores "
            f"JOIN {literal(str(root / 'planted.csv'))} USING (patient_id) "
            "WHERE feature LIKE 'word%' GROUP BY feature ORDER BY feature",
        )
    )
    show_findings(root)
    say(f"Open the report: {root / 'results' / 'report' / 'index.html'}", "bold")
    say(f"The tables are in {root / 'results' / 'renal.duckdb'}.")
    say(f"See the pipeline with: renal ui {shlex.quote(str(root))}")
    return 0
