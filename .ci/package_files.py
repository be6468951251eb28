"""Lists the files of installed packages, and of all that they need, for tar.

Usage: package_files.py debian PACKAGE...      Paths from /
       package_files.py python REQUIREMENT...  Paths from the folder that holds site-packages
"""

import os
import re
import subprocess
import sys
from importlib.metadata import distribution

from packaging.requirements import Requirement

# PostgreSQL's JIT compiler and Debian's own tools for it: large, and not run.
UNNEEDED = re.compile(r"libllvm|postgresql(-client)?-common|locales|debconf|dpkg")


def dpkg_query(*arguments):
    return subprocess.check_output(["dpkg-query", *arguments], text=True).splitlines()


def debian_files(wanted):
    rows = dpkg_query("-W", "-f", "${db:Status-Status}\t${Package}\t${Pre-Depends},${Depends}\n")
    needs = {
        name: listed for state, name, listed in (row.split("\t") for row in rows) if state == "installed"
    }
    if missing := set(wanted) - needs.keys():
        sys.exit(f"Missing: apt-get install {' '.join(sorted(missing))}")
    for package in wanted:  # it grows
        for choices in needs[package].split(","):
            installed = [name for name in re.findall(r"(?:^|\|) *([\w.+-]+)", choices) if name in needs]
            if installed and installed[0] not in wanted and not UNNEEDED.match(installed[0]):
                wanted.append(installed[0])
    for listed in dpkg_query("-L", *wanted):
        folder, name = os.path.split(listed)
        path = os.path.join(os.path.realpath(folder), name)  # dpkg still says /bin for /usr/bin
        if re.match(r"/usr/(?!share/(doc|man|locale|info))", path) and os.path.lexists(path):
            yield path[1:]


def python_files(wanted):
    requirements = list(map(Requirement, wanted))
    for requirement in requirements:  # it grows
        found = distribution(requirement.name)
        yield from {f"site-packages/{path.parts[0]}" for path in found.files if path.parts[0] != ".."}
        for needed in map(Requirement, found.requires or []):
            extras = ["", *requirement.extras]
            applies = not needed.marker or any(needed.marker.evaluate({"extra": one}) for one in extras)
            if applies and needed not in requirements:
                requirements.append(needed)


if __name__ == "__main__":
    kind, *names = sys.argv[1:]
    print(*sorted(set({"debian": debian_files, "python": python_files}[kind](names))), sep="\n")
