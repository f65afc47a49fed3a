import sys

from hip_regress._cli.main import main

sys.exit(main())
