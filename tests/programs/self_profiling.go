// Writes Go's own cpu.pprof, heap.pprof and mutex.pprof of itself into the working directory.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

var kept [][]byte

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func busyMilliseconds() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() / 1e6
}

func contend() {
	var lock sync.Mutex
	var done sync.WaitGroup
	for i := 0; i < 4; i++ {
		done.Add(1)
		go func() {
			lock.Lock()
			time.Sleep(20 * time.Millisecond)
			lock.Unlock()
			done.Done()
		}()
	}
	done.Wait()
}

func create(name string) *os.File {
	file, err := os.Create(name + ".pprof")
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.SetMutexProfileFraction(1)
	pprof.StartCPUProfile(create("cpu"))
	for busyMilliseconds() < 500 {
		kept = append(kept, make([]byte, fibonacci(29)))
	}
	pprof.StopCPUProfile()
	contend()
	runtime.GC()
	pprof.Lookup("heap").WriteTo(create("heap"), 0)
	pprof.Lookup("mutex").WriteTo(create("mutex"), 0)
}
