"""The choice between the normal build of the kernels and the checked build."""

import os

# In the checked build, an access outside an array or a pointer's buffer raises IndexError.
IS_CHECKED_BUILD = os.environ.get("NGRAMD_CHECK_BOUNDS") == "1"
