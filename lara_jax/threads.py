"""For work that runs on threads of its own, from which BLAS's waiting threads only take time."""

import threadpoolctl

on_one_blas_thread = threadpoolctl.threadpool_limits.wrap(limits=1, user_api="blas")
