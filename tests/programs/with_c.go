// Burns in an inlined Go function, then in C. With an argument it stays in C for ever.
package main

// #include "burn.h"
// FRAME void in_c(void) { BURN(0.3); }
import "C"
import "os"

var sum int

func inlined(turn int) {
	for step := 0; step < 1000; step++ {
		sum += step ^ turn
	}
}

//go:noinline
func inGo() {
	for turn := 0; turn < 300000; turn++ {
		inlined(turn)
	}
}

func main() {
	for len(os.Args) > 1 {
		C.in_c()
	}
	inGo()
	C.in_c()
}
