program publisher
  use, intrinsic :: iso_c_binding
  use strobe
  implicit none
  character(20) :: padded = 'steps'
  type(strobe_timer) :: solve
  type(strobe_reader) :: reader
  type(strobe_reading) :: readings(2)

  call strobe_set_rank(5)
  call strobe_phase('solve')
  call strobe_counter_add(strobe_counter_get(padded, 'solver=cg'), 2d0)
  solve = strobe_timer_get('solve')
  call strobe_timer_start(solve)
  call strobe_timer_stop(solve)
  call strobe_timer_record(solve, 5_c_int64_t)
  call strobe_phase()

  do while (.not. strobe_reader_open(reader, 'meminfo', '', [character(20) :: 'mem_available_bytes', 'mem_total_bytes']))
  end do
  do while (strobe_reader_read(reader, readings) /= strobe_fresh)
    if (.not. strobe_reader_reopen(reader)) error stop 'the row has gone'
  end do
  call strobe_reader_close(reader)
  call strobe_gauge_set(strobe_gauge_get('total'), readings(2)%value)
end program
