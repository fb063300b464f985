import sys

from protocall.cli import main

sys.exit(main())
