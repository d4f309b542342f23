"""Loads MPI privately, as an interpreter's extension does."""

import ctypes
import sys

process = ctypes.CDLL(None)
assert process.MPI_Barrier(0) != 0, "with no MPI loaded, a call must fail"
mpi = ctypes.CDLL(sys.argv[1], ctypes.RTLD_LOCAL)
assert process.MPI_Init(None, None) == 0
assert process.MPI_Barrier(ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))) == 0
assert mpi.MPI_Finalize() == 0
