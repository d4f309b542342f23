! Strobe's client for Fortran 2008. Compile this file with the program, and link
! with -lstrobe. strobe.h says what each procedure does. Trailing blanks are ignored.
module strobe
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: strobe_counter_get, strobe_gauge_get, strobe_timer_get
  public :: strobe_counter_add, strobe_gauge_set, strobe_timer_start, strobe_timer_stop, strobe_timer_record
  public :: strobe_phase, strobe_set_rank
  public :: strobe_reader_open, strobe_reader_read, strobe_reader_reopen, strobe_reader_close

  type, public :: strobe_counter
    type(c_ptr), private :: handle = c_null_ptr
  end type
  type, public :: strobe_gauge
    type(c_ptr), private :: handle = c_null_ptr
  end type
  type, public :: strobe_timer
    type(c_ptr), private :: handle = c_null_ptr
  end type
  type, public :: strobe_reader
    type(c_ptr), private :: handle = c_null_ptr
  end type
  type, bind(c), public :: strobe_reading
    real(c_double) :: value, rate
  end type

  integer, parameter, public :: strobe_fresh = 0, strobe_stale = 1, strobe_replaced = 2

  abstract interface
    type(c_ptr) function getter(name, tags) bind(c)
      import
      character(kind=c_char), intent(in) :: name(*), tags(*)
    end function
    subroutine updater(handle, number) bind(c)
      import
      type(c_ptr), value :: handle
      real(c_double), value :: number
    end subroutine
    subroutine action(handle) bind(c)
      import
      type(c_ptr), value :: handle
    end subroutine
  end interface

  procedure(getter), bind(c, name='strobe_counter_get') :: c_counter_get
  procedure(getter), bind(c, name='strobe_gauge_get') :: c_gauge_get
  procedure(getter), bind(c, name='strobe_timer_get') :: c_timer_get
  procedure(updater), bind(c, name='strobe_counter_add') :: c_counter_add
  procedure(updater), bind(c, name='strobe_gauge_set') :: c_gauge_set
  procedure(action), bind(c, name='strobe_timer_start') :: c_timer_start
  procedure(action), bind(c, name='strobe_timer_stop') :: c_timer_stop
  procedure(action), bind(c, name='strobe_reader_close') :: c_reader_close

  interface
    subroutine c_timer_record(handle, nanoseconds) bind(c, name='strobe_timer_record')
      import
      type(c_ptr), value :: handle
      integer(c_int64_t), value :: nanoseconds
    end subroutine
    subroutine c_phase(name) bind(c, name='strobe_phase')
      import
      character(kind=c_char), intent(in) :: name(*)
    end subroutine
    subroutine strobe_set_rank(rank) bind(c, name='strobe_set_rank')
      import
      integer(c_int), value :: rank
    end subroutine
    type(c_ptr) function c_reader_open(path, set, instance, metrics, count) bind(c, name='strobe_reader_open')
      import
      character(kind=c_char), intent(in) :: path(*), set(*), instance(*)
      type(c_ptr), intent(in) :: metrics(*)
      integer(c_size_t), value :: count
    end function
    integer(c_int) function c_reader_read(handle, readings, time_us) bind(c, name='strobe_reader_read')
      import
      type(c_ptr), value :: handle
      type(strobe_reading), intent(out) :: readings(*)
      integer(c_int64_t), intent(out) :: time_us
    end function
    integer(c_int) function c_reader_reopen(handle) bind(c, name='strobe_reader_reopen')
      import
      type(c_ptr), value :: handle
    end function
  end interface

contains

  pure function c_text(text)
    character(*), intent(in), optional :: text
    character(:, kind=c_char), allocatable :: c_text
    c_text = c_null_char
    if (present(text)) c_text = trim(text) // c_null_char
  end function

  type(strobe_counter) function strobe_counter_get(name, tags) result(counter)
    character(*), intent(in) :: name
    character(*), intent(in), optional :: tags
    counter%handle = c_counter_get(c_text(name), c_text(tags))
  end function

  type(strobe_gauge) function strobe_gauge_get(name, tags) result(gauge)
    character(*), intent(in) :: name
    character(*), intent(in), optional :: tags
    gauge%handle = c_gauge_get(c_text(name), c_text(tags))
  end function

  type(strobe_timer) function strobe_timer_get(name, tags) result(timer)
    character(*), intent(in) :: name
    character(*), intent(in), optional :: tags
    timer%handle = c_timer_get(c_text(name), c_text(tags))
  end function

  subroutine strobe_counter_add(counter, amount)
    type(strobe_counter), intent(in) :: counter
    real(c_double), intent(in) :: amount
    call c_counter_add(counter%handle, amount)
  end subroutine

  subroutine strobe_gauge_set(gauge, value)
    type(strobe_gauge), intent(in) :: gauge
    real(c_double), intent(in) :: value
    call c_gauge_set(gauge%handle, value)
  end subroutine

  subroutine strobe_timer_start(timer)
    type(strobe_timer), intent(in) :: timer
    call c_timer_start(timer%handle)
  end subroutine

  subroutine strobe_timer_stop(timer)
    type(strobe_timer), intent(in) :: timer
    call c_timer_stop(timer%handle)
  end subroutine

  subroutine strobe_timer_record(timer, nanoseconds)
    type(strobe_timer), intent(in) :: timer
    integer(c_int64_t), intent(in) :: nanoseconds
    call c_timer_record(timer%handle, nanoseconds)
  end subroutine

  subroutine strobe_phase(name)
    character(*), intent(in), optional :: name
    call c_phase(c_text(name))
  end subroutine

  ! Returns whether the reader is open.
  logical function strobe_reader_open(reader, set, instance, metrics, path) result(opened)
    type(strobe_reader), intent(out) :: reader
    character(*), intent(in) :: set, instance, metrics(:)
    character(*), intent(in), optional :: path
    character(kind=c_char), target :: texts(len(metrics) + 1, size(metrics))
    type(c_ptr) :: pointers(size(metrics))
    integer :: i, length
    do i = 1, size(metrics)
      length = len_trim(metrics(i)) + 1
      texts(:length, i) = transfer(c_text(metrics(i)), c_null_char, length)
      pointers(i) = c_loc(texts(1, i))
    end do
    reader%handle = c_reader_open(c_text(path), c_text(set), c_text(instance), pointers, size(metrics, kind=c_size_t))
    opened = c_associated(reader%handle)
  end function

  integer function strobe_reader_read(reader, readings, time_us) result(status)
    type(strobe_reader), intent(in) :: reader
    type(strobe_reading), intent(out) :: readings(*)
    integer(c_int64_t), intent(out), optional :: time_us
    integer(c_int64_t) :: taken
    status = c_reader_read(reader%handle, readings, taken)
    if (present(time_us)) time_us = taken
  end function

  ! Returns whether the row was found in the current file.
  logical function strobe_reader_reopen(reader) result(found)
    type(strobe_reader), intent(in) :: reader
    found = c_reader_reopen(reader%handle) == 0
  end function

  subroutine strobe_reader_close(reader)
    type(strobe_reader), intent(inout) :: reader
    call c_reader_close(reader%handle)
    reader%handle = c_null_ptr
  end subroutine

end module
