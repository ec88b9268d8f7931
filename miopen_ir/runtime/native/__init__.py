"""The native route: kernels in C, built by the system's compiler and run on OpenMP's threads."""
