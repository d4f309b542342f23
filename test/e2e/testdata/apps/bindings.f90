! Calls MPI through its old Fortran bindings and its new ones.
subroutine old_style()
  use mpi
  implicit none
  integer :: error
  double precision :: values(4) = 1
  call mpi_bcast(values, 4, mpi_double_precision, 0, mpi_comm_world, error)
end subroutine

program bindings
  use mpi_f08
  implicit none
  integer :: values(3) = 1
  external :: old_style
  call mpi_init()
  call old_style()
  call mpi_allreduce(mpi_in_place, values, 3, mpi_integer, mpi_sum, mpi_comm_world)
  call mpi_finalize()
  if (any(values /= 2)) error stop 'a wrong sum'
end program
