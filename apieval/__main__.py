import sys

from apieval.cli.main import main

sys.exit(main())
