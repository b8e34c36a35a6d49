import sys

from tests.fuzz.numerics.cases import main

sys.exit(main())
