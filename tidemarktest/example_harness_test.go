package tidemarktest_test

import (
	"fmt"
	"slices"
	"testing"
)

// exampleTest lets an example, which gets no *testing.T, run for real.
type exampleTest struct {
	testing.TB
	cleanups []func()
}

func newExampleTest() *exampleTest { return new(exampleTest) }

func (*exampleTest) Helper()                           {}
func (*exampleTest) Failed() bool                      { return false }
func (*exampleTest) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*exampleTest) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (*exampleTest) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleTest) Cleanup(f func())                { t.cleanups = append(t.cleanups, f) }

func (t *exampleTest) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
