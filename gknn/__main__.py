import sys

from gknn.cli import main

sys.exit(main())
