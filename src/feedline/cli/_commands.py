"""The commands and their arguments. Each imports its work when it runs, so that the others start fast."""

import dataclasses
import enum
import re
from collections.abc import Callable
from typing import Annotated, Any

import typer

from feedline._extras import require
from feedline.cli._data import Data
from feedline.cli._formats import Format, format_by_name
from feedline.cli._output import Output
from feedline.cli._terminal import UsageError, note, say, say_json

app = typer.Typer(
    help="Look at your data, and check it, before you train on it.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Target(enum.StrEnum):
    PARQUET = "parquet"
    CTF = "ctf"
    MAP = "map"


_TARGETS = {Format.PARQUET: Target.PARQUET, Format.CTF: Target.CTF, Format.IMAGE_LIST: Target.MAP}
_PATHS = typer.Argument(metavar="PATH...", help="Files, a folder, a glob or a URL.", show_default=False)
_OPTION_HELP = "An argument of the reader, such as encoding=cp1252. The value is JSON or plain text."

Paths = Annotated[list[str], _PATHS]
GivenFormat = Annotated[Format | None, typer.Option("--format", help="By default, it follows from the names.")]
Options = Annotated[list[str] | None, typer.Option("--option", "-O", metavar="NAME=VALUE", help=_OPTION_HELP)]
Label = Annotated[str | None, typer.Option(metavar="FIELD", help="The field with the classes.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file if it exists.")]


def _report(result: Any, as_json: bool, for_people: Callable[[Any], None]) -> None:
    (say_json if as_json else for_people)(result)


@app.command()
def info(
    paths: Annotated[list[str] | None, _PATHS] = None,
    format: GivenFormat = None,
    option: Options = None,
    label: Label = None,
    json: Json = False,
) -> None:
    """The format, records, fields and classes of the data. With no path, how feedline was built."""
    from feedline.cli import _info

    if paths:
        _report(_info.describe(Data.at(paths, format, option), label), json, _info.print_description)
    else:
        _report(_info.build(), json, _info.print_build)


@app.command()
def head(
    paths: Paths,
    count: Annotated[int, typer.Option("--count", "-n", min=0, max=2**62, help="How many.")] = 5,
    format: GivenFormat = None,
    option: Options = None,
    json: Annotated[bool, typer.Option("--json", help="It always prints JSON.")] = False,
) -> None:
    """The first records, as JSON lines. Large arrays are summarised."""
    from feedline.cli._head import print_first

    print_first(Data.at(paths, format, option), count)


@app.command()
def show(
    paths: Paths,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="A .png or .jpg file.")],
    augment: Annotated[bool, typer.Option("--augment", help="Crop, flip and apply trivial_augment.")] = False,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1024, help="How many images.")] = 24,
    seed: Annotated[int, typer.Option(help="Chooses the images.")] = 0,
    format: GivenFormat = None,
    option: Options = None,
    label: Label = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draws a labelled contact sheet of random images."""
    from feedline.cli._show import write_sheet

    sheet = Output(output, force)
    tiles = write_sheet(Data.at(paths, format, option), sheet, count, augment, seed, label)
    _report({"path": str(sheet.path), "pictures": tiles}, json, lambda _: say(f"{len(tiles)} images in {output}"))


@app.command()
def check(paths: Paths, format: GivenFormat = None, option: Options = None, json: Json = False) -> None:
    """Reads and decodes everything, and lists every bad record."""
    from feedline.cli import _check

    if not _check.check(Data.at(paths, format, option), json):
        raise typer.Exit(1)


@app.command()
def stats(
    paths: Paths,
    mean_file: Annotated[str | None, typer.Option(metavar="FILE", help="Write CNTK's mean image here.")] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Scale the images to this first.")] = None,
    format: GivenFormat = None,
    option: Options = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """The mean and the deviation of each channel or column."""
    from feedline.cli import _stats

    sides = re.fullmatch(r"([1-9][0-9]{0,3})[xX]([1-9][0-9]{0,3})", size or "")
    if not sides and (size is not None or mean_file is not None):
        raise UsageError("pass --size with a width and a height below 10,000, as in --size 224x224")
    output = None if mean_file is None else Output(mean_file, force)
    found = _stats.measure(Data.at(paths, format, option), sides and (int(sides[2]), int(sides[1])), output)
    _report(found, json, _stats.print_stats)
    if output:
        note(f"The mean image is in {mean_file}")


@app.command()
def convert(
    paths: Annotated[list[str], typer.Argument(metavar="SRC...", help=_PATHS.help)],
    destination: Annotated[str, typer.Argument(metavar="DST", help="A .parquet, .ctf or .map file.")],
    to: Annotated[Target | None, typer.Option(help="By default, it follows from DST's name.")] = None,
    one_hot: Annotated[str | None, typer.Option(metavar="FIELD", help="For CTF: write it as sparse one-hot.")] = None,
    format: GivenFormat = None,
    option: Options = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Writes the data as Parquet, CTF or a map file. The file appears whole or not at all."""
    from feedline.cli._convert import ctf, map_file

    by_name = None if destination.endswith((".gz", ".bz2", ".xz", ".zst")) else format_by_name(destination)
    if (target := to or (by_name and _TARGETS.get(by_name))) is None:
        raise UsageError(f"{destination} does not end in .parquet, .ctf or .map; pass --to with one of those")
    if one_hot is not None and target is not Target.CTF:
        raise UsageError("--one-hot is for CTF")
    output, data = Output(destination, force), Data.at(paths, format, option)
    with output.writing() as file:
        if target is Target.PARQUET:
            require("pyarrow", "Writing Parquet")
            from feedline.cli._convert import parquet

            count = parquet.write(data, file)
        elif target is Target.CTF:
            count = ctf.write(data, file, one_hot)
        else:
            count = map_file.write(data, file, str(output.path.parent))
    result = {"path": str(output.path), "format": target, "records": count}
    _report(result, json, lambda _: say(f"{count:,} records in {destination}"))


@app.command()
def profile(
    target: Annotated[str, typer.Argument(metavar="MODULE:NAME", help="A Dataset, or a function that returns one.")],
    json: Json = False,
) -> None:
    """Runs your own pipeline for two seconds, and tells where its time goes."""
    from feedline.cli._profile import profile_of

    found = profile_of(target)
    if json:
        say_json(dataclasses.asdict(found))
    for line in () if json else repr(found).split("\n"):
        say(line)
