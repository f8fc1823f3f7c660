package schedule

import (
	"errors"
	"flag"
	"log"
	"os"
	"testing"
)

// TestMain fixes the seed of the property tests. Flags on the command line still override it.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}
