"""Redraw the files in docs/pictures from the code on the pages that show them.

A picture is the figure that is open after the Python block before its link.
"""

import re
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent.parent
BLOCK_OR_LINK = re.compile(r"^```python\n(.*?)^```|\]\((pictures/[\w-]+\.png)\)", re.M | re.S)

pyplot.switch_backend("agg")
for page in sorted(DOCS.glob("*.md")):
    parts, namespace = BLOCK_OR_LINK.findall(page.read_text("utf-8")), {}
    for code, link in parts if any(link for _, link in parts) else []:
        exec(code, namespace)
        if link:
            pyplot.savefig(DOCS / link, dpi=80, bbox_inches="tight", metadata={"Software": None})
            pyplot.close("all")
