package harness

import (
	"os"
	"os/exec"
	"testing"

	"strobe/internal/testenv"
)

func TestAFailureEndsTheMeasurementAndItsPrograms(t *testing.T) {
	var sleeper *Process
	err := Try(func() {
		g := NewGroup(t.TempDir())
		defer g.Remove()
		sleeper = g.Start("sleeper", exec.Command("sleep", "60"))
		Output(exec.Command("sh", "-c", "echo no $0; exit 3", "luck"))
		t.Error("the measurement went on")
	})
	testenv.WantError(t, err, "exit status 3", "no luck")
	if sleeper.ProcessState == nil {
		t.Error("its program still runs")
	}
}

func TestAClusterThatCannotStartLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	testenv.WantError(t, Try(func() { StartCluster(dir, dir) }), "no such file")
	if left := testenv.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestABugIsNotTakenForAFailure(t *testing.T) {
	defer func() {
		if cause := recover(); cause != "bug" {
			t.Errorf("recovered %v", cause)
		}
	}()
	t.Errorf("Try returned %v", Try(func() { panic("bug") }))
}
