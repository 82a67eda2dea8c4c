"""The matmuls in OpenBLAS, through NumPy."""

import numpy as np
from case import Case, Peer
from threadpoolctl import threadpool_info


def create(case: Case) -> Peer:
    libraries = [info for info in threadpool_info() if info["internal_api"] == "openblas"]
    if not libraries:
        raise RuntimeError("this NumPy does not use OpenBLAS")
    x, y = case.inputs
    result = np.empty((x.shape[0], y.shape[1]), np.float32)
    version = f"OpenBLAS {libraries[0]['version']} ({libraries[0]['architecture']})"
    return Peer(version, lambda: np.matmul(x, y, out=result), np.asarray)
