"""`renal lock` and `renal verify`."""

from renal_assets.api import OpenStudy
from renal_assets.cli.run import showing_progress
from renal_assets.cli.terminal import say, say_some


def lock(study: OpenStudy, name: str) -> None:
    with showing_progress() as show:
        made = study.lock(name, show)
    tests = len(made.declared.get("primary", ()))
    say(f"Locked {len(made.slides)} slides and {tests} primary tests at {made.locked_at} UTC.")
    say(f"{study.root / 'locks' / name} holds patients' data. Back it up with models/.")


def verify(study: OpenStudy, name: str) -> int:
    with showing_progress() as show:
        found = study.verify(name, show)
    say_some(found.software, "yellow")
    say_some(found.inputs, "red")
    say_some(found.results, "red")
    inputs, results = ("differ from" if own else "are" for own in (found.inputs, found.results))
    say(
        f"The inputs {inputs} those locked at {found.locked_at} UTC, and the results {results} "
        "those."
    )
    return 0 if found.passed else 1
