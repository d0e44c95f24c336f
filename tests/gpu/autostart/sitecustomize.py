"""Any Python process that has this folder in its PYTHONPATH runs CuPy on the software card."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))
from gpu import softcard

softcard.install()
