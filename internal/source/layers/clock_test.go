package layers

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheClockStandsStillInAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock awakeClock
		start := clock.now()
		for range 8 {
			time.Sleep(clockTick)
			clock.now()
		}
		time.Sleep(time.Minute)
		if got, want := clock.now().Sub(start), 2500*time.Millisecond; got != want {
			t.Errorf("%v have passed, want %v", got, want)
		}
	})
}
