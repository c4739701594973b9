"""The `renal` command. Each subcommand loads only what it needs, so that --help is instant."""

import gc
import io
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from renal_assets.deferred import deferred
from renal_assets.errors import BadInputError, StudyError

if TYPE_CHECKING:
    from renal_assets import api
    from renal_assets.cli import demo, init, locks, model, run, sql, status, terminal, ui
else:
    [api] = deferred("renal_assets", "api")
    demo, init, locks, model, run, sql, status, terminal, ui = deferred(
        __package__, "demo", "init", "locks", "model", "run", "sql", "status", "terminal", "ui"
    )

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
models = typer.Typer(help="Carry models between studies, or go back.", no_args_is_help=True)
app.add_typer(models, name="model")
StudyFolder = Annotated[
    Path, typer.Argument(metavar="STUDY", help="The folder that holds slides/.")
]


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


@app.command("demo")
def make_demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("renal-demo"),
) -> None:
    """Make a small synthetic study, run it, and print the findings."""

    raise typer.Exit(demo.run_demo(folder))


@app.command("init")
def start_study(
    study: StudyFolder,
    pattern: Annotated[
        str | None,
        typer.Option(help="How slides are named, such as '{patient}_{stain}_*'."),
    ] = None,
) -> None:
    """Write a commented study.toml and a slides.csv. Overwrites only blank rows."""

    init.init_study(study, pattern)


@app.command("run")
def run_study(study: StudyFolder) -> None:
    """Materialize what is missing or out of date.

    Exits with 0, with 1 if a slide failed (the others finish), or with 2 if the study is unusable.
    """

    raise typer.Exit(run.show_run(api.open_study(study).run))


@app.command("status")
def show_status(study: StudyFolder) -> None:
    """Show each slide's state and why, and what a run would do."""

    status.show_status(api.open_study(study).summary())


@app.command("sql")
def run_query(
    study: StudyFolder,
    query: str,
    output: Annotated[Format, typer.Option("--format")] = Format.TABLE,
) -> None:
    """Query the study's tables."""

    sql.print_query(api.OpenStudy(study), query, output)


@app.command("ui")
def serve_ui(
    study: StudyFolder,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A name under which a proxy serves the UI.")
    ] = None,
) -> None:
    """Start Dagster's UI and daemon on the study, with ingestion on."""

    ui.serve_ui(study, port, allow_host or [])


@app.command()
def refit(
    study: StudyFolder,
    colour: Annotated[
        bool, typer.Option("--colour", help="Refit the colour reference too, and embed anew.")
    ] = False,
    take_up_segmenter: Annotated[
        bool, typer.Option("--segmenter", help="Take up the tissue model that this release ships.")
    ] = False,
) -> None:
    """Fit new models on today's slides and rescore. The old models stay."""

    opened = api.open_study(study)
    raise typer.Exit(run.show_run(lambda tell: opened.refit(colour, take_up_segmenter, tell)))


@app.command("lock")
def lock_analysis(study: StudyFolder, name: str) -> None:
    """Run the study, and freeze its plan, inputs and results under locks/NAME."""

    locks.lock(api.open_study(study), name)


@app.command("verify")
def verify_analysis(study: StudyFolder, name: str) -> None:
    """Rerun the study and compare it with a lock. Exits with 1 if they differ."""

    raise typer.Exit(locks.verify(api.open_study(study), name))


@app.command()
def share(study: StudyFolder, folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write the report to a new folder under pseudonyms, with no dates."""

    terminal.say_some(api.open_study(study).share(folder), "yellow")
    terminal.say(f"Wrote {folder / 'index.html'}. It still holds each patient's clinical values.")


@models.command("list")
def model_list(study: StudyFolder) -> None:
    """Show every set of models that the study has used or imported."""

    model.list_models(api.open_study(study))


@models.command("use")
def model_use(study: StudyFolder, set_id: Annotated[str, typer.Argument(metavar="ID")]) -> None:
    """Go back to a set of models, given its id or that of a model in it, and rescore."""

    raise typer.Exit(model.use_models(api.open_study(study), set_id))


@models.command("export")
def model_export(study: StudyFolder, file: Path) -> None:
    """Write the models in use to one file, with no patient id and no pixel."""

    model.export_models(api.open_study(study), file)


@models.command("import")
def model_import(
    study: StudyFolder,
    file: Path,
    stain: Annotated[
        str | None, typer.Option(help="What this study calls the file's only stain.")
    ] = None,
) -> None:
    """Score the study with another's models, and validate its outcome models here."""

    raise typer.Exit(model.import_models(api.open_study(study), file, stain))


@segmenter.command()
def train(study: StudyFolder) -> None:
    """Train the segmenter on the study's annotations, and rescore. Goes on where it was stopped."""

    raise typer.Exit(run.show_run(api.open_study(study).train_segmenter))


@app.command()
def prune(study: StudyFolder) -> None:
    """Delete results that are no longer in use. Never deletes a model."""

    count, size = api.open_study(study).prune()
    terminal.say(f"Deleted {count} results, {size / 1e6:.1f} MB.")


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(50_000)  # the default spends a third of a large study's planning on collection
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a file or a pipe cp1252
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        app(arguments, prog_name="renal")
    except (StudyError, BadInputError, OSError) as error:
        terminal.say(error, "red", stderr=True)
        raise SystemExit(2) from None
