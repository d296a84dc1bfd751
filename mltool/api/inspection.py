import os
from collections.abc import Mapping
from typing import Any

from mltool.api.arguments import Data, as_column, as_path, as_texts, is_frame
from mltool.api.calls import html_output, running, table_of
from mltool.jobs.inspect.job import inspection_of
from mltool.render.dispatch import inspection_report
from mltool.render.html.page import write_html
from mltool.render.terminal import plain_report
from mltool.tables.options import ReadOptions


def inspect(
    data: Data,
    target: str | None = None,
    *,
    types: Mapping[str, str] | None = None,
    html: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """What `mltool inspect --json` prints, of a table or of a model file."""
    path = None if is_frame(data) else as_path("data", data, "a DataFrame or a path")
    reading, page = ReadOptions(types=as_texts("types", types, "{'zip': 'category'}")), html_output(html, data)
    with running(0, threads) as run:
        result = inspection_of(path, lambda: table_of(data, reading, run), as_column("target", target), None, run)
        report = inspection_report(result)
        write_html(page, report.draw, result, run)
        return plain_report(report.content(), run.listener)
