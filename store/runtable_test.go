package store

import (
	"testing"
	"time"
)

func TestABusyRootSeldomWritesItsDayAgain(t *testing.T) {
	// The archive moves on once a minute, and each update writes all of the day so far.
	const jobsPerMinute, bytesPerJob, minutes = 70, 2000, 24 * 60
	var rows, writtenAt, updates, mostWaiting int
	for minute := 1; minute <= minutes; minute++ {
		waiting := minute*jobsPerMinute - rows
		mostWaiting = max(mostWaiting, waiting)
		if int64(waiting*bytesPerJob) >= bytesWorthAnUpdate(rows, time.Duration(minute-writtenAt)*time.Minute) {
			rows, writtenAt, updates = rows+waiting, minute, updates+1
		}
	}
	if updates > 100 || mostWaiting > 2200 {
		t.Errorf("a day of %d jobs was written %d times, and up to %d jobs were read from the log", rows, updates, mostWaiting)
	}
	if quiet := bytesWorthAnUpdate(rows, time.Hour); quiet != bytesWorthAnUpdate(0, 0) {
		t.Errorf("an hour later, the table still waits for %d bytes", quiet)
	}
}
