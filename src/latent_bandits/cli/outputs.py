"""Refusing a command's outputs before its long work, rather than after."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile

import latent_bandits as lb
from latent_bandits.base.errors import InputError
from latent_bandits.base.files import as_path, check_replaceable, same_file


def check_outputs(
    inputs: Iterable[Path | None],
    *,
    model: Path | None = None,
    table: Path | None = None,
    page: Path | None = None,
    figure: Path | None = None,
) -> None:
    """Each must be a file of its own, which can be written and whose suffix suits what it is to hold."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, (model, table, page, figure)):
        if any(same_file(path, other) for other in taken):
            raise InputError(
                f"Writing {path} would destroy another file of this command. Choose another name."
            )
        taken.append(path)
        _check_writable(path)
    if table is not None:
        from latent_bandits.tables.write import table_suffix

        table_suffix(table)
    if page is not None:
        from latent_bandits.report.pages.reports import page_suffix

        page_suffix(page)
    if figure is not None:
        from latent_bandits.report.figures.style import figure_suffix

        figure_suffix(figure)


def spare_log(model: "lb.Model | None", table: Path | None) -> None:
    """A model's log is no input of a later command, so it is known by its levers and its reward."""
    from latent_bandits.tables.reading import read_table

    if model is None or table is None:
        return
    try:
        read_table(table, [model.context.reward, *(column.name for column in model.vocabulary.columns)])
    except InputError:
        return
    raise InputError(f"Writing {table} would destroy a log of {model.context.reward}. Choose another name.")


def _check_writable(path: Path) -> None:
    """Missing folders are made only when the file is written, so the nearest one that exists is tried."""
    check_replaceable(path)
    try:
        folder = next(folder for folder in Path(os.path.realpath(as_path(path))).parents if folder.exists())
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
