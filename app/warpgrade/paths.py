"""Where the files that ship with warpgrade are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent

# A checkout keeps them at its root, and a wheel inside the package.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
BUNDLED_PROBLEMS = BUNDLED / "problems"
