// Three seconds of typical Go: goroutines, growing stacks, and garbage to collect.
// With an argument it reads the clock for ever instead, which Go does on another stack.
package main

import (
	"os"
	"sort"
	"strconv"
	"sync"
	"syscall"
	"time"
)

func processSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

//go:noinline
func sortWords() {
	var words []string
	seed := time.Now().Nanosecond()
	for index := 0; index < 5000; index++ {
		words = append(words, strconv.Itoa(index*7919%5003+seed))
	}
	sort.Strings(words)
}

//go:noinline
func work(group *sync.WaitGroup) {
	defer group.Done()
	for turn := 0; turn < 10; turn++ {
		sortWords()
	}
}

func main() {
	for len(os.Args) > 1 {
		time.Now()
	}
	for processSeconds() < 3 {
		var group sync.WaitGroup
		group.Add(2)
		go work(&group)
		go work(&group)
		group.Wait()
	}
}
