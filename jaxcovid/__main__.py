"""`python -m jaxcovid` is the `jaxcovid` command."""

import sys

from .cli import main

sys.exit(main())
