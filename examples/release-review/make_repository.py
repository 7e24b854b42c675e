"""Makes a git repository to review, in the new folder that is named. v1.0 and v1.1 are sound; v1.2 is not."""

import subprocess
import sys
from pathlib import Path

TEST = """import unittest

from price import total


class Total(unittest.TestCase):
    def test_it_adds_up(self):
        self.assertEqual(total([2, 3]), 5)
"""
VERSIONS = {
    "v1.0": {"price.py": "def total(cents):\n    return sum(cents)\n", "test_price.py": TEST},
    "v1.1": {"README.md": "Adds up prices.\n"},
    "v1.2": {"price.py": "def total(cents):\n    return max(cents)\n"},
}


def make(folder):
    def git(*words):
        own = [
            "user.name=Example",
            "user.email=example@example.com",
            "commit.gpgSign=false",
            "tag.gpgSign=false",
        ]
        subprocess.run(
            ["git", *(word for each in own for word in ("-c", each)), *words], cwd=folder, check=True
        )

    folder.mkdir(parents=True)
    git("init", "--quiet", "--initial-branch=main")
    for tag, files in VERSIONS.items():
        for name, text in files.items():
            (folder / name).write_text(text)
        git("add", "--all")
        git("commit", "--quiet", "--message", f"Make {tag}")
        git("tag", tag)


if __name__ == "__main__":
    if len(sys.argv) != 2 or Path(sys.argv[1]).exists():
        sys.exit("Name a folder that does not exist yet.")
    make(Path(sys.argv[1]))
    print(f"Made {sys.argv[1]}, with the tags {', '.join(VERSIONS)}.")
