"""Draw the manual's figures: `python -m tests.manual_figures`.

Each is the `ax` that the examples above it have left.
"""

import contextlib
import io
import re
import tempfile

import matplotlib
import matplotlib.pyplot as plt

from tests.test_docs import OUTSIDE, PAGES

PARTS = re.compile(r"^```python\n(.*?)^```|\]\((figures/[\w-]+\.png)\)", re.MULTILINE | re.DOTALL)


def draw(page):
    names = {}
    for code, image in PARTS.findall(page.read_text(encoding="utf-8")):
        if image:
            names["ax"].figure.savefig(page.parent / image, dpi=90)
        elif OUTSIDE not in code:
            exec(code, names)
    plt.close("all")


if __name__ == "__main__":
    matplotlib.use("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in PAGES:
            if "](figures/" in page.read_text(encoding="utf-8"):
                with contextlib.redirect_stdout(io.StringIO()):
                    draw(page)
