"""The `renal` command. Each subcommand imports what it needs, so that --help is instant."""

import gc
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from renal_assets.cli.interrupts import end_at_once_on_ctrl_c
from renal_assets.errors import BadInputError, StudyError

app = typer.Typer(
    help="Score kidney biopsy slides without labels. For research use.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
segmenter = typer.Typer(
    help="The network that finds glomeruli and other structures.", no_args_is_help=True
)
app.add_typer(segmenter, name="segmenter")
model = typer.Typer(help="Carry models between studies, or go back.", no_args_is_help=True)
app.add_typer(model, name="model")
_OWN_PROCESS = object()


def _score_in_a_child(context: typer.Context, study: Path) -> Path:
    if context.obj is not _OWN_PROCESS or sys.platform == "win32":
        return study
    from renal_assets.cli.crashes import outlast_crashes

    # The others have recorded their request before any slide is read.
    resumed = sys.argv[1:] if context.info_name == "train" else ["run", "--", str(study)]
    raise typer.Exit(outlast_crashes(main, study, sys.argv[1:], resumed))


_STUDY: dict[str, Any] = {"metavar": "STUDY", "help": "The folder that holds slides/."}
StudyFolder = Annotated[Path, typer.Argument(**_STUDY)]
StudyToScore = Annotated[Path, typer.Argument(**_STUDY, callback=_score_in_a_child)]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("renal-demo")) -> None:
    """Make a small synthetic study, run it, and print the findings."""
    from renal_assets.cli.demo import run_demo

    raise typer.Exit(run_demo(folder))


@app.command()
def init(
    study: StudyFolder,
    pattern: Annotated[
        str | None,
        typer.Option(help="How slides are named, such as '{patient}_{stain}_*'."),
    ] = None,
) -> None:
    """Write a commented study.toml and a slides.csv. Overwrites nothing."""
    from renal_assets.cli.init import init_study

    init_study(study, pattern)


@app.command()
def run(study: StudyToScore) -> None:
    """Materialize what is missing or out of date.

    Exits with 0, with 1 if a slide failed (the others finish), or with 2 if the study is unusable.
    """
    from renal_assets.cli.run import run_study
    from renal_assets.study.folder import Study

    raise typer.Exit(run_study(Study.open(study)))


@app.command()
def status(study: StudyFolder) -> None:
    """Show each slide's state and why, and what a run would do."""
    from renal_assets.cli.status import show_status
    from renal_assets.study.folder import Study

    show_status(Study.open(study))


@app.command()
def sql(
    study: StudyFolder,
    query: str,
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
) -> None:
    """Query the study's tables."""
    from renal_assets.cli.sql import print_query

    print_query(study, query, output)


@app.command()
def ui(
    study: StudyFolder,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name under which a proxy serves the UI.")
    ] = None,
) -> None:
    """Start Dagster's UI and daemon on the study, with ingestion on."""
    from renal_assets.cli.ui import serve
    from renal_assets.study.folder import Study

    serve(Study.open(study), port, allow_host or [])


@app.command()
def refit(
    study: StudyToScore,
    colour: Annotated[
        bool, typer.Option("--colour", help="Refit the colour reference too, and embed anew.")
    ] = False,
    take_up_segmenter: Annotated[
        bool, typer.Option("--segmenter", help="Take up the tissue model that this release ships.")
    ] = False,
) -> None:
    """Fit new models on today's slides and rescore. The old models stay."""
    from renal_assets.cli.run import run_study
    from renal_assets.pipeline.catalog import steps_of
    from renal_assets.pipeline.run_model import request_refit
    from renal_assets.steps.inventory import take_inventory
    from renal_assets.study.folder import Study

    opened = Study.open(study)
    kinds = [
        step.name
        for step in steps_of(opened).models
        if (take_up_segmenter if step.train else colour or not step.shapes_embeddings)
    ]
    request_refit(opened, take_inventory(opened), kinds, start_over=colour)
    raise typer.Exit(run_study(opened))


@model.command("list")
def model_list(study: StudyFolder) -> None:
    """Show every set of models that the study has used or imported."""
    from renal_assets.cli.model import list_models
    from renal_assets.study.folder import Study

    list_models(Study.open(study))


@model.command("use")
def model_use(study: StudyToScore, set_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Go back to a set of models, given its id or that of a model in it, and rescore."""
    from renal_assets.cli.model import use_models
    from renal_assets.study.folder import Study

    raise typer.Exit(use_models(Study.open(study), set_id))


@model.command("export")
def model_export(study: StudyFolder, file: Path) -> None:
    """Write the models in use to one file, with no patient id and no pixel."""
    from renal_assets.cli.model import export_models
    from renal_assets.study.folder import Study

    export_models(Study.open(study), file)


@model.command("import")
def model_import(
    study: StudyToScore,
    file: Path,
    stain: Annotated[
        str | None, typer.Option(help="What this study calls the file's only stain.")
    ] = None,
) -> None:
    """Score the study with another's models, and validate its outcome models here."""
    from renal_assets.cli.model import import_models
    from renal_assets.study.folder import Study

    raise typer.Exit(import_models(Study.open(study), file, stain))


@segmenter.command()
def train(study: StudyToScore) -> None:
    """Train the segmenter on the study's annotations, and rescore. Goes on where it was stopped."""
    from renal_assets.cli.run import run_study
    from renal_assets.study.folder import Study

    raise typer.Exit(run_study(Study.open(study), train="segmenter"))


@app.command()
def prune(study: StudyFolder) -> None:
    """Delete results that are no longer in use. Never deletes a model."""
    from renal_assets.cli.terminal import say
    from renal_assets.pipeline.prune import prune as prune_results
    from renal_assets.study.folder import Study

    count, size = prune_results(Study.open(study))
    say(f"Deleted {count} results, {size / 1e6:.1f} MB.")


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(50_000)  # the default spends a third of a large study's planning on collection
    if arguments is None and sys.argv[1:2] != ["ui"]:  # the UI shuts its daemon down in order
        end_at_once_on_ctrl_c()
    try:
        app(arguments, prog_name="renal", obj=_OWN_PROCESS if arguments is None else None)
    except (StudyError, BadInputError, OSError) as error:
        from renal_assets.cli.terminal import say

        say(error, "red", stderr=True)
        raise SystemExit(2) from None
