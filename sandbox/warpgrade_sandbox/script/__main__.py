"""Its arguments are a card's name, the script, and the script's own."""

import sys

from warpgrade_sandbox.protocol.cards import CARDS
from warpgrade_sandbox.script.running import run_script

if __name__ == "__main__":
    sys.exit(run_script(CARDS[sys.argv[1]], sys.argv[2], sys.argv[3:]))
