"""Running a page's examples, in order, and setting what they print, draw and write below them."""

import contextlib
import io
import re
import shlex
import shutil
import tempfile
import textwrap
from pathlib import Path

import pandas as pd
from matplotlib import pyplot

from fairfront import cli

_PYTHON_ONLY = ["from-fairlearn", "report", "explaining", "floors", "own-loop", "heads"]
_GUIDES = ["lending", "hiring", "clinical-risk", "insurance", "moderation", "research", "monitoring"]
_WHOLE = ["tutorial", "policies", "engines", "finding-groups", *(f"guides/{name}" for name in _GUIDES)]
PAGES = {"README.md": False} | {f"docs/{name}.md": name in _WHOLE for name in _PYTHON_ONLY + _WHOLE}
"""The pages whose Python runs, and whether their commands do too. A block of `py` is a sketch, and never runs."""
REPORTS = "reports"
"""The site's folder for the pages that examples write."""
_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]*)")?\n(.*?)^```\n(\n```text\n.*?^```\n)?', re.S | re.M)
"""A block of code, with any result that is typed below it for those who read the Markdown."""
_MOST_LINES = 45
"""About one screen."""
_COLUMNS = 88
"""What fits the page on a laptop."""
_WHOLE_FRAMES = ("display.width", _COLUMNS, "display.max_columns", None)


def run(text, runs_commands):
    """Run the blocks in the current folder. Yield each one's match, what it printed, and the names so far."""
    names = {}
    for block in _BLOCK.finditer(text):
        language, title, code, _ = block.groups()
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), pd.option_context(*_WHOLE_FRAMES):
            if title:
                Path(title).write_text(code, encoding="utf-8")
            elif language == "python":
                exec(code, names)
            elif language == "sh" and runs_commands:
                for line in code.replace("\\\n", "").splitlines():
                    with contextlib.redirect_stderr(printed):
                        status = cli.run(shlex.split(line)[1:])
                    if status:
                        raise RuntimeError(f"{line} exited with {status}.")
        yield block, printed.getvalue(), names


def with_results(page, source, runs_commands):
    """Return the page's text. Its pictures and reports are put in the `source` folder."""
    pyplot.switch_backend("agg")
    text, parts, end, linked = page.read_text(encoding="utf-8"), [], 0, set()
    up = "../" * len(page.relative_to(source).parent.parts)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block, printed, _ in run(text, runs_commands):
            language, title, code, typed = block.groups()
            opening = f"```{{code-block}} {language}\n:caption: {title}" if title else f"```{language}"
            parts += [text[end : block.start()], f"{opening}\n{code}```\n", _printed(printed) or typed or ""]
            end = block.end()
            for number in pyplot.get_fignums():
                picture = f"images/{page.stem}-{end}-{number}.png"
                pyplot.figure(number).savefig(source / picture, dpi=120)
                parts.append(f"\n![The picture that this example draws]({up}{picture})\n")
            pyplot.close("all")
            for report in sorted(set(Path().rglob("*.html")) - linked):
                kept = f"{REPORTS}/{page.stem}-{'-'.join(report.parts)}"
                (source / REPORTS).mkdir(exist_ok=True)
                shutil.copy(report, source / kept)
                parts.append(f'\n<p>Open <a href="{up}{kept}">{report.as_posix()}</a>, as this example wrote it.</p>\n')
                linked.add(report)
    return "".join([*parts, text[end:]])


def _printed(text):
    lines = [line.rstrip() for line in text.rstrip().splitlines()]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"... and {len(lines) - _MOST_LINES} more lines"]
    style = "result"
    if any(map(_is_of_table, lines)):  # then no line may wrap by itself, so the sentences are wrapped here
        style = "result columns"
        lines = [piece for line in lines for piece in _wrapped(line)]
    return "\n".join(["", "```{code-block} text", f":class: {style}", "", *lines, "```", ""]) if lines else ""


def _is_of_table(line):
    return "  " in line or "─" in line


def _wrapped(line):
    return [line] if _is_of_table(line) or not line else textwrap.wrap(line, _COLUMNS)
