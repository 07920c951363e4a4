"""Docstrings as Markdown: examples become code blocks, and formulas stay as they are written."""

import re

import griffe


class PlainDocstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            paragraphs = obj.docstring.value.split("\n\n")
            obj.docstring.value = "\n\n".join(map(_as_markdown, paragraphs))


def _as_markdown(paragraph):
    if paragraph.lstrip().startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    # Outside backticks these marks are mathematics, not emphasis or links.
    marked = re.sub(r"(`[^`]*`)|([][*_\\])", lambda match: match[1] or "\\" + match[2], paragraph)
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", marked)
