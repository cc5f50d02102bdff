// Two seconds of typical Go: goroutines, growing stacks, the clock, and garbage to collect.
package main

import (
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
	for index := 0; index < 5000; index++ {
		words = append(words, strconv.Itoa(index*7919%5003+time.Now().Nanosecond()))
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
	for processSeconds() < 2 {
		var group sync.WaitGroup
		group.Add(2)
		go work(&group)
		go work(&group)
		group.Wait()
	}
}
