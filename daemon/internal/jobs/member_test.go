package jobs

import (
	"testing"
	"time"
)

const inJob7 = "1:name=systemd:/\n0::/system.slice/slurmstepd.scope/job_7"

func TestAProcessIsInTheJobOfItsCgroup(t *testing.T) {
	const outside = "0::/user.slice\n"
	n := newNode(t, scope+"job_7")
	for membership, want := range map[string]string{
		inJob7 + "/step_0/user/task_0\n": "7",
		inJob7 + "\n":                    "7",
		inJob7 + "0/step_0\n":            "",
		outside:                          "",
		"":                               "",
		"0::/../../system.slice/slurmstepd.scope/job_7/step_0\n":                                "7",
		"0::/user.slice/user-5.slice/user@5.service/system.slice/slurmstepd.scope/job_7/mine\n": "",
	} {
		if got := n.Tracker.AwaitJobOf(membership, 0); got != want {
			t.Errorf("%q is of job %q, not %q", membership, got, want)
		}
	}
	n.remove(scope + "job_7")
	n.await("7")
	n.prolog("8", 1)
	if got := n.Tracker.AwaitJobOf(outside, time.Hour); got != "8" {
		t.Errorf("a process beside a job with no cgroup is of job %q", got)
	}
}

func TestAProcessThatIsAheadOfTheFinderGetsItsJob(t *testing.T) {
	n := newNode(t, scope+"job_6")
	job := make(chan string)
	go func() { job <- n.Tracker.AwaitJobOf(inJob7+"/step_0\n", time.Minute) }()
	select {
	case got := <-job:
		t.Fatalf("it is of job %q before that has a cgroup", got)
	case <-time.After(50 * time.Millisecond):
	}
	n.add(scope+"job_7", "step_0")
	if got := <-job; got != "7" {
		t.Errorf("it is of job %q", got)
	}
}
