"""Fails unless the wheel holds exactly what the source tree in the current folder should ship."""

import sys
import sysconfig
import zipfile
from pathlib import Path

package = Path("cachecore")
suffix = sysconfig.get_config_var("EXT_SUFFIX")
expected = {
    "cachecore/py.typed",
    "cachecore/_core.pxd",
    "cachecore/include/cachecore.h",
    *(path.as_posix() for pattern in ("*.py", "*.pyi") for path in package.rglob(pattern)),
    *(path.with_suffix(suffix).as_posix() for path in package.rglob("*.pyx")),
}
with zipfile.ZipFile(sys.argv[1]) as wheel:
    shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}

if shipped != expected:
    sys.exit(f"Missing: {sorted(expected - shipped)}\nUnexpected: {sorted(shipped - expected)}")
print(f"The wheel holds the {len(expected)} files that it should.")
