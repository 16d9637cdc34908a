"""The commands that run Dagster: `demo`, `build` and `ui`."""

import shlex
import time
from collections.abc import Sequence
from pathlib import Path

import click

from uss_dagster.cli.context import open_project, say
from uss_dagster.cli.output import print_rows
from uss_dagster.errors import SettingsError, counted, together


@click.command()
@click.argument("folder", metavar="[DIR]", default="uss-demo", type=click.Path(file_okay=False, path_type=Path))
def demo(folder: Path) -> None:
    """Write a sample project, build it and ask it a question."""
    from uss_dagster.demo import sample

    file = sample.write_settings(folder)
    project = open_project(file)
    sample.write_data(project)
    _build(file, [sample.SCHEMA])
    for heading, query in sample.STORY:
        click.echo(f"\n{heading}\n")
        with project.engine.run_sql(query) as result:
            print_rows(result.columns, result.rows, "table")
    say("\nWhat to try next:\n")
    for line in (f"cd {shlex.quote(str(folder))}", *sample.NEXT_STEPS):
        say(f"  {line}")


@click.command()
@click.argument("schemas", metavar="[SCHEMA]...", nargs=-1)
def build(schemas: Sequence[str]) -> None:
    """Materialize the assets of some schemas, or of all."""
    from uss_dagster.settings.load import settings_file

    _build(settings_file(), schemas)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
def ui(host: str, port: int) -> None:
    """Open Dagster on this project, with the runs of `uss build`."""
    from uss_dagster.orchestration.launch import open_ui
    from uss_dagster.settings.load import load_settings, settings_file

    file = settings_file()
    load_settings(file)
    open_ui(file, host, port)


def _build(file: Path, typed: Sequence[str]) -> None:
    started = time.monotonic()
    project = open_project(file)
    schemas = list(dict.fromkeys(map(project.schema, typed))) or project.schemas()
    if not schemas:
        raise SettingsError(f"There is no schema to build. Name one under `schemas` in {file}, or try `uss demo`.")

    from uss_dagster.orchestration.launch import materialize

    report = materialize(file, project.settings, schemas)
    for schema in schemas:
        tables = [table for table in report.tables if table.key[1] == schema]
        if bridge := next((table for table in tables if table.key == ("silver", schema, "bridge")), None):
            count = sum(table.key[0] == "silver" for table in tables) - 1
            written = sum(table.is_new for table in tables)
            say(
                f"{schema}: {counted(count, 'table')} and a bridge of {counted(bridge.rows, 'row')}. "
                f"{written} of {counted(len(tables), 'asset')} changed."
            )
    if report.errors:
        raise together(report.errors, "The build failed")
    say(f"Done in {time.monotonic() - started:.1f} s.")


COMMANDS = (demo, build, ui)
