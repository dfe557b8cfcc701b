"""The processor that Numba compiles for: this one, unless the `NUMBA_CPU_*` variables name another."""

from typing import Any

import numba
from llvmlite import binding

_config: Any = numba.config


def _features() -> list[str]:
    if _config.CPU_FEATURES is not None:
        return _config.CPU_FEATURES.split(",")
    try:
        features = binding.get_host_cpu_features().flatten().split(",")
    except RuntimeError:  # LLVM cannot list them on every system
        return []
    return [feature for feature in features if _config.ENABLE_AVX or not feature.startswith("+avx")]


NAME: str = _config.CPU_NAME or binding.get_host_cpu_name()
# Every 64-bit ARM processor has NEON, though LLVM does not list it on every system.
_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
FEATURES = _features() + ["+neon"] * _IS_ARM
# The 32-bit lanes that suit a kernel whose results do not depend on that count. NEON takes two registers.
N_LANES = 16 if "+avx512f" in FEATURES else 8
